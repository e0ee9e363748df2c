//go:build cgo

package bundle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/testutil"
	"nswatch/internal/transport"
)

func TestPanicInAHandlerFailsOnlyItsObject(t *testing.T) {
	for _, delivery := range []bundle.Delivery{bundle.AsTheyCome, bundle.InTurns, bundle.SideBySide} {
		r := rig.New(t, nswatch.RoleTimer)
		heard := make(chan string, 3)
		r.Add(bundle.Hooks{Shape: func(spec *bundle.InformerSpec) { spec.Delivery = delivery }})
		informer := r.Open(t).RunPods(t, "TimeTrigger", "a/bad", "a/good", "static/good")
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
			pod := object.(*corev1.Pod)
			if pod.Name == "bad" {
				panic("slice bounds out of range")
			}
			if cached, _, _ := informer.GetStore().Get(pod); (cached == object) != (delivery == bundle.AsTheyCome) {
				t.Errorf("with delivery %d, the handler has the wrong copy", delivery)
			}
			heard <- pod.Namespace
		}})
		testutil.Check(t, err)
		if got := slices.Sorted(slices.Values([]string{<-heard, <-heard})); !slices.Equal(got, []string{"a", "static"}) {
			t.Error(got)
		}
		testutil.Eventually(t, func() bool {
			events, err := r.Client.CoreV1().Events("a").List(t.Context(), metav1.ListOptions{})
			return err == nil && len(events.Items) == 1 && events.Items[0].InvolvedObject.Name == "bad" && strings.Contains(events.Items[0].Message, "slice bounds")
		})
	}
}

func TestHandlerThatHangsForOneTenantServesAnother(t *testing.T) {
	r := rig.New(t, nswatch.RoleExecutor)
	r.Add(bundle.Hooks{Shape: func(spec *bundle.InformerSpec) { spec.Delivery = bundle.SideBySide }})
	heard := make(chan string, 3)
	_, err := r.Open(t).RunPods(t, "Secret", "a/1", "a/2", "static/1").AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		heard <- object.(metav1.Object).GetNamespace()
		<-t.Context().Done()
	}})
	testutil.Check(t, err)
	if first, second := <-heard, <-heard; first == second {
		t.Errorf("two events of %s are handled at once", first)
	}
}

func TestObjectThatCannotWorkIsRefused(t *testing.T) {
	weighted := map[string]any{"functionref": map[string]any{"type": "function-weights"}}
	named := func(watched string) map[string]any {
		return map[string]any{"functionref": map[string]any{"type": "name"}, "namespace": "a", "type": watched}
	}
	for _, c := range []struct {
		role            nswatch.Role
		kind, namespace string
		spec            map[string]any
		refused         bool
	}{
		{nswatch.RoleKafka, "MessageQueueTrigger", "a", weighted, true},
		{nswatch.RoleKafka, "MessageQueueTrigger", "static", weighted, true},
		{nswatch.RoleKafka, "MessageQueueTrigger", "static", named(""), false},
		{nswatch.RoleKubewatcher, "KubernetesWatchTrigger", "a", named("Pod"), false},
		{nswatch.RoleKubewatcher, "KubernetesWatchTrigger", "a", named("node"), true},
		{nswatch.RoleCanaryconfig, "CanaryConfig", "a", map[string]any{"duration": "1s"}, false},
		{nswatch.RoleCanaryconfig, "CanaryConfig", "a", map[string]any{"duration": "1ns"}, true},
		{nswatch.RoleCanaryconfig, "CanaryConfig", "a", map[string]any{"duration": "soon"}, true},
		{nswatch.RoleCanaryconfig, "CanaryConfig", "static", map[string]any{"duration": "1ns"}, false},
		{nswatch.RoleExecutor, "Environment", "static", nil, true},
	} {
		t.Run(fmt.Sprint(c.kind, c.namespace, c.spec), func(t *testing.T) {
			object := &unstructured.Unstructured{Object: map[string]any{"kind": c.kind, "spec": c.spec}}
			object.SetNamespace(c.namespace)
			if c.spec == nil {
				object.SetAnnotations(map[string]string{transport.Unreadable: "why"})
			}
			if got := rig.New(t, c.role).Open(t).Tenants.Refuses(object); got != c.refused {
				t.Errorf("refused is %v", got)
			}
		})
	}
}
