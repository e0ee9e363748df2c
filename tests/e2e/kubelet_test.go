//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// The start of a real pod takes seconds, and would hide what the timings measure.
// So their pods name a scheduler that does not exist, and the node leaves them to a stand-in.
const standInEnvironment = `spec: {version: 3, poolsize: 1, runtime: {image: none, podspec: {schedulerName: stand-in, containers: []}}}`

// startStandInKubelet marks each such pod ready at once, at an address of its
// own, and answers there as its fetcher and its function.
func (w *world) startStandInKubelet(t *testing.T) {
	testutil.Check(t, exec.Command("ip", "route", "replace", "local", "10.245.0.0/16", "dev", "lo").Run())
	pods := testutil.Must(w.Client.CoreV1().Pods("").Watch(t.Context(), metav1.ListOptions{FieldSelector: "spec.schedulerName=stand-in,status.phase=Pending", ResourceVersion: "0"}))(t)
	go func() {
		seen := map[types.UID]bool{}
		for event := range pods.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && !seen[pod.UID] {
				w.markReady(t, pod, fmt.Sprintf("10.245.%d.%d", len(seen)/250, 1+len(seen)%250))
				seen[pod.UID] = true
			}
		}
	}()

	var functions sync.Map
	address := func(request *http.Request) string {
		return request.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).IP.String()
	}
	serve(t, ":8000", func(answer http.ResponseWriter, request *http.Request) {
		function, err := w.specialize(request)
		if err != nil {
			http.Error(answer, err.Error(), http.StatusInternalServerError)
			return
		}
		functions.Store(address(request), function)
	})
	serve(t, ":8888", func(answer http.ResponseWriter, request *http.Request) {
		function, _ := functions.Load(address(request))
		_ = json.NewEncoder(answer).Encode(map[string]any{"Function": function, "Pod": address(request)}) // It fails only if the caller has gone.
	})
}

func (w *world) markReady(t *testing.T, pod *corev1.Pod, address string) {
	status := corev1.PodStatus{
		Phase:      corev1.PodRunning,
		PodIP:      address,
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}},
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: true})
	}
	patch, err := json.Marshal(map[string]any{"status": status})
	if err == nil {
		_, err = w.Client.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	if err != nil && !apierrors.IsNotFound(err) && t.Context().Err() == nil {
		t.Errorf("mark %s ready: %v", pod.Name, err)
	}
}

// specialize reads the package as a real fetcher does: with the tenant's ServiceAccount.
func (w *world) specialize(request *http.Request) (function string, _ error) {
	var body struct {
		FetchReq struct{ Package metav1.ObjectMeta }
		LoadReq  struct{ FunctionMetadata metav1.ObjectMeta }
	}
	if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
		return "", err
	}
	pkg, config := body.FetchReq.Package, rest.CopyConfig(w.Admin)
	config.Impersonate.UserName = "system:serviceaccount:" + pkg.Namespace + ":fission-fetcher"
	fetcher, err := dynamic.NewForConfig(config)
	if err == nil {
		_, err = fetcher.Resource(cluster.FissionResource("packages")).Namespace(pkg.Namespace).Get(request.Context(), pkg.Name, metav1.GetOptions{})
	}
	return body.LoadReq.FunctionMetadata.Namespace + "/" + body.LoadReq.FunctionMetadata.Name, err
}
