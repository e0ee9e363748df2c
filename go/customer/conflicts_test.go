package customer

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatch/internal/testutil"
)

func TestACreateIsRepeatedOnlyAfterAConflictOfTheQuota(t *testing.T) {
	answers := []*apierrors.StatusError{
		apierrors.NewConflict(corev1.Resource("resourcequotas"), "nswatch-objects", errors.New("modified")),
		apierrors.NewAlreadyExists(corev1.Resource("functions"), "hello"),
	}
	var bodies []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status := answers[min(len(bodies), 1)].Status()
		status.APIVersion, status.Kind = "v1", "Status"
		body, _ := io.ReadAll(r.Body)
		bodies = append(bodies, string(body))
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status)
	}))
	t.Setenv("FISSION_ROUTER_URL", "")
	client, err := kubernetes.NewForConfig(new(Command).Adapt(&rest.Config{Host: server.URL}, "acme"))
	testutil.Check(t, err)
	err = client.CoreV1().RESTClient().Post().AbsPath("/apis/fission.io/v1/namespaces/acme/functions").Body([]byte("{}")).Do(t.Context()).Error()
	server.Close()
	if !apierrors.IsAlreadyExists(err) || !slices.Equal(bodies, []string{"{}", "{}"}) {
		t.Errorf("got %v after the requests %q", err, bodies)
	}
}
