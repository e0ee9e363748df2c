//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// role is a pod of Fission's chart whose first container runs the bundle.
type role struct{ corev1.Pod }

// name is that of its Deployment or DaemonSet.
func (r role) name() string {
	return strings.TrimSuffix(strings.TrimSuffix(r.GenerateName, "-"), "-"+r.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}

func (r role) followsTenants() bool { return r.name() != "storagesvc" && r.name() != "webhook" }

func (r role) url(port int, path string) string {
	return fmt.Sprintf("http://%s:%d%s", r.Status.PodIP, port, path)
}

func (r role) statusURL(path string) string { return r.url(8079, path) }

// probeURL is the readiness probe that Fission's chart gives it.
func (r role) probeURL() string {
	probe := r.Spec.Containers[0].ReadinessProbe.HTTPGet
	return r.url(probe.Port.IntValue(), probe.Path)
}

func (r role) container() (status corev1.ContainerStatus) {
	for _, candidate := range r.Status.ContainerStatuses {
		if candidate.Name == r.Spec.Containers[0].Name {
			status = candidate
		}
	}
	return status
}

func (r role) exits() int32 { return r.container().RestartCount }

// pid is its process id on the node.
func (r role) pid(t *testing.T) int {
	id := strings.TrimPrefix(r.container().ContainerID, "containerd://")
	return testutil.Must(strconv.Atoi(string(testutil.Must(os.ReadFile("/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + id + "/init.pid"))(t))))(t)
}

func (r role) procFields(t *testing.T, file string) []string {
	return strings.Fields(string(testutil.Must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", r.pid(t), file)))(t)))
}

// memory returns a line of the process's smaps_rollup, in bytes.
func (r role) memory(t *testing.T, field string) int {
	words := r.procFields(t, "smaps_rollup")
	return 1024 * testutil.Must(strconv.Atoi(words[slices.Index(words, field+":")+1]))(t)
}

// started is when its process did, to a hundredth of a second.
func (r role) started(t *testing.T) time.Time {
	ticks := testutil.Must(strconv.Atoi(r.procFields(t, "stat")[21]))(t)
	uptime := testutil.Must(time.ParseDuration(strings.Fields(string(testutil.Must(os.ReadFile("/proc/uptime"))(t)))[0] + "s"))(t)
	return time.Now().Add(time.Duration(ticks)*10*time.Millisecond - uptime)
}

func (w *world) roles() (roles []role, _ error) {
	pods, err := w.Client.CoreV1().Pods(cluster.FissionNamespace).List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		if slices.Contains(pod.Spec.Containers[0].Command, "/fission-bundle") {
			roles = append(roles, role{pod})
		}
	}
	return roles, nil
}

func (w *world) role(t *testing.T, name string) role {
	t.Helper()
	roles := testutil.Must(w.roles())(t)
	at := slices.IndexFunc(roles, func(r role) bool { return r.name() == name && r.DeletionTimestamp == nil })
	if at < 0 {
		t.Fatalf("Fission's namespace has no pod of %s", name)
	}
	return roles[at]
}

// awaitRoles waits until every rollout is over, and each role has its tenants' objects.
func (w *world) awaitRoles(t *testing.T) {
	t.Helper()
	patiently(t, "the roles to be ready (was the bundle ported?)", func() error {
		deployments, err := w.Client.AppsV1().Deployments(cluster.FissionNamespace).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, d := range deployments.Items {
			if s, want := d.Status, *d.Spec.Replicas; s.ObservedGeneration != d.Generation || s.Replicas != want || s.UpdatedReplicas != want || s.AvailableReplicas != want {
				return fmt.Errorf("%s has not been rolled out: %+v", d.Name, s)
			}
		}
		roles, err := w.roles()
		for _, r := range roles {
			switch {
			case r.DeletionTimestamp != nil || !r.container().Ready:
				err = fmt.Errorf("%s is ending or not ready", r.Name)
			case r.followsTenants() && w.fission.bundle != given.stockBundle:
				err = errors.Join(err, get(r.statusURL("/readyz")).want(http.StatusOK))
			}
		}
		return err
	})
}

func (w *world) requireNoRoleExited(t *testing.T) {
	for _, r := range testutil.Must(w.roles())(t) {
		if r.exits() > w.exits[r.UID] {
			log, err := w.Kubectl(t.Context(), "", "logs", "--namespace", r.Namespace, r.Name, "--previous", "--tail", "30")
			t.Errorf("the %s has exited. Its log ends:\n%s%v", r.name(), log, errors.Unwrap(err))
		}
		w.exits[r.UID] = r.exits()
	}
}

// withNoRestart returns a check that the same processes still run.
func (w *world) withNoRestart(t *testing.T) (verify func()) {
	processes := func() map[string]string {
		all := map[string]string{}
		for _, r := range testutil.Must(w.roles())(t) {
			all[r.Name] = r.container().ContainerID
		}
		return all
	}
	before := processes()
	return func() {
		if after := processes(); !maps.Equal(before, after) {
			t.Errorf("a role has restarted: before %v, after %v", before, after)
		}
	}
}

// kill ends a role with no warning. The kubelet starts it again, at the same address.
func (w *world) kill(t *testing.T, name string) role { return w.killPod(t, w.role(t, name)) }

func (w *world) killPod(t *testing.T, r role) role {
	w.exits[r.UID] = r.exits() + 1
	pid := r.pid(t)
	testutil.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "the "+r.name()+" to end", func() error { return unless(syscall.Kill(pid, 0) != nil, "it still runs") })
	return r
}

// awaitRestart waits until the cluster has heard that a killed role is back.
func (w *world) awaitRestart(t *testing.T, killed role) {
	t.Helper()
	patiently(t, "the restart", func() error { return unless(w.role(t, killed.name()).exits() > killed.exits(), "there was none") })
	w.awaitRoles(t)
}

// edit changes roles' Deployments by a strategic merge patch, in which NAME
// stands for the name of the role's container. undo puts them back.
func (w *world) edit(t *testing.T, patch string, names ...string) (undo func()) {
	deployments := w.Client.AppsV1().Deployments(cluster.FissionNamespace)
	specs := map[string]appsv1.DeploymentSpec{}
	for _, name := range names {
		specs[name] = testutil.Must(deployments.Get(t.Context(), name, metav1.GetOptions{}))(t).Spec
		named := strings.ReplaceAll(patch, "NAME", specs[name].Template.Spec.Containers[0].Name)
		testutil.Must(deployments.Patch(t.Context(), name, types.StrategicMergePatchType, toJSON(t, named), metav1.PatchOptions{}))(t)
	}
	undo = func() {
		for name, spec := range specs {
			replace := marshal(t, []map[string]any{{"op": "replace", "path": "/spec", "value": spec}})
			testutil.Must(deployments.Patch(context.Background(), name, types.JSONPatchType, replace, metav1.PatchOptions{}))(t)
		}
		clear(specs)
	}
	t.Cleanup(undo)
	return undo
}

// stop scales roles to 0, and waits until their pods have gone.
func (w *world) stop(t *testing.T, names ...string) (undo func()) {
	undo = w.edit(t, "spec: {replicas: 0}", names...)
	w.awaitRoles(t)
	return undo
}

// restartRoles replaces the pod of every role, as `kubectl rollout restart` does.
func (w *world) restartRoles(t *testing.T) {
	testutil.Must(w.Kubectl(t.Context(), "", "rollout", "restart", "deployments,daemonsets", "--namespace", cluster.FissionNamespace))(t)
	testutil.Must(w.Kubectl(t.Context(), "", "rollout", "status", "daemonsets", "--namespace", cluster.FissionNamespace, "--timeout", patience.String()))(t)
	w.awaitRoles(t)
}

func (w *world) logOf(t *testing.T, r role) string {
	return string(testutil.Must(w.Client.CoreV1().Pods(r.Namespace).GetLogs(r.Name, &corev1.PodLogOptions{Container: r.Spec.Containers[0].Name}).DoRaw(t.Context()))(t))
}
