//go:build linux

package e2e

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/archives"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

func (w *world) labelThenObjects(t *testing.T) {
	cold, warm := w.servedTenant(t, "first"), call("first/hello")
	// From v1.25, Fission takes its own writes of the function's status for new versions.
	if given.minor >= 25 {
		eventually(t, "Fission to settle on a pod", func() error {
			cold, warm = warm, call("first/hello")
			return unless(warm.Pod == cold.Pod, "the next call went to %s, not to %s", warm.Pod, cold.Pod)
		})
	}
	testutil.Check(t, warm.from("first/hello"))
	testutil.Check(t, unless(warm.Pod == cold.Pod, "the next call went to %s, not to %s", warm.Pod, cold.Pod))
	testutil.Check(t, unless(warm.Code == codeOf("first"), "its code is %q", warm.Code))
}

func (w *world) objectsThenLabel(t *testing.T) {
	w.namespaces(t, nil, "early")
	testutil.Check(t, w.createHello("early"))
	testutil.Check(t, call("early/hello").want(http.StatusNotFound))
	testutil.Check(t, w.Label(t.Context(), "early"))
	awaitServed(t, "early/hello")
}

func (w *world) staticNamespace(t *testing.T) {
	w.useStaticNamespace(t)
	awaitServed(t, staticNamespace+"/hello")
}

func (w *world) unlabelledNamespace(t *testing.T) {
	w.namespaces(t, nil, "stranger")
	testutil.Check(t, errors.Join(w.createHello("stranger"), w.createFunction("stranger", "deployed", "newdeploy", fromCode)))
	// Once younger objects are served, the roles have had their chance at these.
	w.servedTenant(t, "younger")
	testutil.Check(t, call("stranger/hello").want(http.StatusNotFound))
	testutil.Check(t, w.hasOnly("stranger"))

	// Nor does the executor act when it is asked directly.
	function := marshal(t, testutil.Must(w.read("stranger", "functions", "deployed"))(t))
	executor := archives.Client{HTTP: client, URL: "http://executor.fission", Key: w.keyOf(t, cluster.FissionNamespace)}
	_, err := executor.Send("executor", http.MethodPost, "/v2/getServiceForFunction", function)
	testutil.Check(t, archives.Want(http.StatusNotFound, err))
}

// busyTenant makes a tenant with a workload of each kind, and returns its functions.
func (w *world) busyTenant(t *testing.T, tenant string) (functions []string) {
	w.tenants(t, tenant)
	testutil.Check(t, errors.Join(w.createHelloWith(tenant, withBuilder), w.createSource(tenant), w.createQueueTrigger(tenant, "keda"),
		w.createFunction(tenant, "deployed", "newdeploy", fromCode), w.createFunction(tenant, "boxed", "container", fromImage)))
	functions = []string{tenant + "/hello", tenant + "/deployed", tenant + "/boxed"}
	for _, function := range functions {
		awaitServed(t, function)
	}
	testutil.Check(t, w.createTimeTrigger(tenant))
	w.awaitBuild(t, tenant)
	patiently(t, "KEDA's connector", func() error {
		names, err := w.workloads(tenant)
		return errors.Join(err, unless(slices.Contains(names, "scaledobjects/keda") && slices.Contains(names, "deployments/keda"), "there is only %q", names))
	})
	return functions
}

func (w *world) awaitBuild(t *testing.T, tenant string) {
	w.awaitBuildStatus(t, tenant, "source", "succeeded")
}

func (w *world) awaitBuildStatus(t *testing.T, tenant, name, want string) {
	patiently(t, "the build to be "+want, func() error {
		pkg := testutil.Must(w.read(tenant, "packages", name))(t)
		status, _, _ := unstructured.NestedString(pkg.Object, "status", "buildstatus")
		testutil.Check(t, unless(status != "failed", "the build failed: %v", pkg.Object["status"]))
		return unless(status == want, "it is %q", status)
	})
}

func (w *world) everyRole(t *testing.T) {
	const tenant = "acme"
	w.busyTenant(t, tenant)

	t.Run("NewdeployGetsItsDeployment", func(t *testing.T) {
		pod := awaitServed(t, tenant+"/deployed").Pod
		testutil.Check(t, unless(strings.HasPrefix(pod, "newdeploy-deployed-"), "answered by %s", pod))
		found := testutil.Must(w.Client.AppsV1().Deployments(tenant).List(t.Context(), metav1.ListOptions{LabelSelector: "functionName=deployed"}))(t)
		testutil.Check(t, unless(len(found.Items) == 1, "%d Deployments", len(found.Items)))
	})
	t.Run("BuiltPackageIsServedFromItsArchive", func(t *testing.T) {
		testutil.Check(t, w.createFunction(tenant, "built", "poolmgr", fromSource))
		code := awaitServed(t, tenant+"/built").Code
		testutil.Check(t, unless(code == strings.ToUpper(codeOf(tenant)), "its code is %q", code))
	})
	t.Run("TimeTriggerFires", func(t *testing.T) {
		patiently(t, "the timer", func() error { return unless(w.heard(t, tenant, "timer") > 0, "the function was not called") })
	})
	t.Run("WatchTriggerFires", func(t *testing.T) {
		w.createBrokenWatchTrigger(t) // It comes first, and must hold up no other.
		testutil.Check(t, w.createWatchTrigger(tenant, "watch", "replicationcontroller"))
		w.requireWatchFires(t, tenant)
	})
	t.Run("ChangedSecretRecyclesThePod", func(t *testing.T) {
		secrets := w.Client.CoreV1().Secrets(tenant)
		testutil.Must(secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}, StringData: map[string]string{"key": "old"}}, metav1.CreateOptions{}))(t)
		w.requireRecycled(t, tenant, "secrets", func() {
			testutil.Must(secrets.Patch(t.Context(), "key", types.MergePatchType, toJSON(t, "stringData: {key: new}"), metav1.PatchOptions{}))(t)
		})
	})
	t.Run("ChangedConfigMapRecyclesThePod", func(t *testing.T) {
		configs := w.Client.CoreV1().ConfigMaps(tenant)
		testutil.Must(configs.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "key"}, Data: map[string]string{"key": "old"}}, metav1.CreateOptions{}))(t)
		w.requireRecycled(t, tenant, "configmaps", func() {
			testutil.Must(configs.Patch(t.Context(), "key", types.MergePatchType, toJSON(t, "data: {key: new}"), metav1.PatchOptions{}))(t)
		})
	})
	t.Run("MetricsAreInFissionsOwn", func(t *testing.T) {
		for _, name := range []string{"executor", "router", "buildermgr"} {
			r := get(w.role(t, name).url(8080, "/metrics"))
			testutil.Check(t, errors.Join(r.want(http.StatusOK), unless(strings.Contains(r.body, "\nnswatch_"), "the %s has no metric of ours", name)))
		}
	})
	t.Run("DoctorIsSilent", w.requireDoctorSilent)
}

// requireRecycled makes a function that mounts the object "key" of a resource, and changes that object.
func (w *world) requireRecycled(t *testing.T, tenant, resource string, change func()) {
	function := tenant + "/" + resource
	testutil.Check(t, w.createFunction(tenant, resource, "poolmgr", fromCode+", "+resource+": [{namespace: $NS, name: key}]"))
	old := awaitServed(t, function)
	testutil.Check(t, unless(old.Mounted == "old", "the function has %q", old.Mounted))
	change()
	patiently(t, "the old pod to go", func() error {
		return gone(w.Client.CoreV1().Pods(tenant).Get(t.Context(), old.Pod, metav1.GetOptions{}))
	})
	patiently(t, "a pod with the new value", func() error {
		r := awaitServed(t, function)
		return unless(r.Pod != old.Pod && r.Mounted == "new", "%s has %q", r.Pod, r.Mounted)
	})
}

// heard counts a trigger's calls over all pods of the function hello, since Fission may use several.
func (w *world) heard(t *testing.T, tenant, trigger string) int {
	return w.heardBy(t, tenant, "hello", trigger)
}

func (w *world) heardBy(t *testing.T, tenant, function, trigger string) (calls int) {
	for _, r := range w.states(t, tenant, function) {
		calls += r.Heard[trigger]
	}
	return calls
}

// states asks each pod of a function directly.
func (w *world) states(t *testing.T, tenant, function string) (all []response) {
	for _, pod := range testutil.Must(w.Client.CoreV1().Pods(tenant).List(t.Context(), metav1.ListOptions{LabelSelector: "functionName=" + function}))(t).Items {
		all = append(all, inside{ip: pod.Status.PodIP}.state())
	}
	return all
}

// createBrokenWatchTrigger takes away the kubewatcher's right to watch in the
// static namespace, since Fission's webhook admits no trigger that is wrong in itself.
func (w *world) createBrokenWatchTrigger(t *testing.T) {
	bindings, ctx := w.Client.RbacV1().RoleBindings(staticNamespace), context.Background()
	binding := testutil.Must(bindings.Get(ctx, "fission-kubewatcher", metav1.GetOptions{}))(t)
	testutil.Check(t, bindings.Delete(ctx, binding.Name, metav1.DeleteOptions{}))
	t.Cleanup(func() {
		binding.ResourceVersion = ""
		testutil.Must(bindings.Create(ctx, binding, metav1.CreateOptions{}))(t)
	})
	w.useStaticNamespace(t)
	testutil.Check(t, w.createWatchTrigger(staticNamespace, "broken", "job"))
	patiently(t, "the kubewatcher to be refused", func() error {
		return unless(strings.Contains(w.logOf(t, w.role(t, "kubewatcher")), "jobs.batch is forbidden"), "its log does not say so")
	})
}

// requireWatchFires keeps making objects: with etcd 3.4, a new watch does not
// start until there is a later event of its kind.
func (w *world) requireWatchFires(t *testing.T, tenant string) {
	before := w.heard(t, tenant, "watch")
	watched := &corev1.ReplicationController{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "watched-"},
		Spec: corev1.ReplicationControllerSpec{Replicas: new(int32), Template: &corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "watched"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: node.Busybox}}},
		}},
	}
	patiently(t, "the watch trigger", func() error {
		testutil.Must(w.Client.CoreV1().ReplicationControllers(tenant).Create(t.Context(), watched, metav1.CreateOptions{}))(t)
		return unless(w.heard(t, tenant, "watch") > before, "the function was not called")
	})
}
