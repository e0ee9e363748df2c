package bundle

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch/internal/transport"
)

// shortestCanaryStep keeps a canary from asking the API server and Prometheus without rest.
const shortestCanaryStep = time.Second

// flaw says why this role cannot serve an object, or is empty.
func (r *Runtime) flaw(kind string, object metav1.Object, encodedSpec []byte) string {
	if why := object.GetAnnotations()[transport.Unreadable]; why != "" {
		return "Fission cannot read it: " + why
	}
	if !slices.Contains([]string{"MessageQueueTrigger", "KubernetesWatchTrigger", "CanaryConfig"}, kind) {
		return ""
	}
	var spec struct {
		FunctionRef    struct{ Type string }
		Type, Duration string
	}
	if err := json.Unmarshal(encodedSpec, &spec); err != nil {
		return "Fission cannot read it: " + err.Error()
	}
	notByName := fmt.Sprintf(`functionref.type is %.64q, and only "name" works for a %s`, spec.FunctionRef.Type, kind)
	switch {
	case r.Role == nswatch.RoleKafka && spec.FunctionRef.Type != "name":
		return notByName // In a static namespace too, since Fission would exit.
	case r.IsAsInStock(object.GetNamespace()):
	case kind == "KubernetesWatchTrigger" && spec.FunctionRef.Type != "name":
		return notByName
	case kind == "KubernetesWatchTrigger" && !slices.Contains([]string{"pod", "service", "replicationcontroller", "job"}, strings.ToLower(spec.Type)):
		return fmt.Sprintf("type is %.64q, and must be pod, service, replicationcontroller or job", spec.Type)
	case kind == "CanaryConfig":
		if step, err := time.ParseDuration(spec.Duration); err != nil || step < shortestCanaryStep {
			return fmt.Sprintf("duration is %.64q, and must be a time of at least %v", spec.Duration, shortestCanaryStep)
		}
	}
	return ""
}
