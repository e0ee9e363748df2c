//go:build cgo

package cleanup

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/ptr"

	"nswatch"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

type role struct {
	*rig.Rig
	cleaner *cleaner
}

func start(t *testing.T, objects ...runtime.Object) role {
	return startAs(t, Functions("ours"), objects...)
}

func startAs(t *testing.T, of Leftovers, objects ...runtime.Object) role {
	r := rig.New(t, of.role, objects...)
	c := add(r.Runtime, of)
	return role{r.Serve(t), c}
}

// object is in the tenant "a". metadata is YAML.
func object(t *testing.T, kind, name, metadata string) *metav1.PartialObjectMetadata {
	made := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: kind}}
	if kind == "Pod" || kind == "Service" {
		made.APIVersion = "v1"
	}
	testutil.Check(t, yaml.Unmarshal([]byte(metadata), &made.ObjectMeta))
	made.Namespace, made.Name = "a", name
	return made
}

// deletions names what was deleted, in order.
func (r role) deletions() (all []string) {
	for _, action := range r.Objects.Actions() {
		if deletion, isOne := action.(clienttesting.DeleteAction); isOne {
			all = append(all, deletion.GetName())
		}
	}
	return all
}

func TestNoLabelOrFinalizerHidesAWorkload(t *testing.T) {
	const ending, ours = "deletionTimestamp: '2030-01-01T00:00:00Z'", "labels: {" + MadeByLabel + ": executor}"
	for name, stop := range map[string]func(role){
		"suspended":   func(r role) { r.Cluster.Suspend("a") },
		"unlabelled":  func(r role) { r.Cluster.Unlabel("a") },
		"terminating": func(r role) { r.Cluster.Terminate("a") },
	} {
		r := start(t,
			object(t, "Deployment", "hidden", "{labels: {executorType: other}, annotations: {executorInstanceId: id}}"),
			object(t, "Pod", "of-hidden", "{labels: {pod-template-hash: h}, ownerReferences: [{kind: ReplicaSet, name: hidden-h, controller: true}]}"),
			object(t, "Deployment", "held", "{finalizers: [f], "+ending+", "+ours+"}"),
			object(t, "ReplicaSet", "of-held", "{ownerReferences: [{kind: Deployment, name: held, controller: true}]}"),
			object(t, "Pod", "slow", "{deletionGracePeriodSeconds: 9999, "+ending+", "+ours+"}"),
			object(t, "Pod", "quick", "{deletionGracePeriodSeconds: 1, "+ending+", "+ours+"}"),
			object(t, "Service", "istio-f-a", "labels: {functionName: f}"),
			object(t, "Service", "own", "labels: {functionName: f}"),
			object(t, "Deployment", "hidden-too", "{}"),
			object(t, "Pod", "own", "{labels: {pod-template-hash: h}, ownerReferences: [{kind: ReplicaSet, name: hidden-too-h, controller: true}]}"))
		stop(r)
		got := r.deletions()
		if len(got) == 5 {
			slices.Sort(got[1:3])
		}
		if want := []string{"of-hidden", "hidden", "of-held", "slow", "istio-f-a"}; !slices.Equal(got, want) {
			t.Errorf("%s: deleted %q, want %q", name, got, want)
		}
	}
}

func TestTheExecutorEndsThePodsOfARoleThatIsDownUnlessTheTenantIsBack(t *testing.T) {
	for _, isBack := range []bool{true, false} {
		r := start(t, object(t, "Deployment", "builder", "labels: {owner: buildermgr, envNamespace: a}"),
			object(t, "Deployment", "orphan", "labels: {"+MadeByLabel+": keda}"), object(t, "Deployment", "own", "{}"))
		r.cleaner.secondLook = 3 * sweepGap
		r.Cluster.Suspend("a")
		if got := r.deletions(); len(got) > 0 {
			t.Fatalf("it left no time for the other roles: %q", got)
		}
		if isBack {
			r.Cluster.Resume("a")
			if len(r.cleaner.stopping) > 0 {
				t.Error("it is still to look again")
			}
			continue
		}
		testutil.Eventually(t, func() bool { return slices.Equal(r.Names(t, Deployments), []string{"a/own"}) })
	}
}

func TestAResumedTenantsEndingPodsLeaveItsQuota(t *testing.T) {
	r := start(t, object(t, "Pod", "ending", "{deletionTimestamp: '2030-01-01T00:00:00Z', labels: {"+MadeByLabel+": executor}}"))
	r.Cluster.SetPlan("a", "other")
	r.Cluster.Suspend("a")
	if got := r.deletions(); len(got) > 0 {
		t.Errorf("it hid %q, which may still run", got)
	}
	testutil.Check(t, r.Objects.Tracker().Add(object(t, "Pod", "new", "labels: {"+MadeByLabel+": executor}")))
	r.Cluster.Resume("a")
	if got := r.deletions(); !slices.Equal(got, []string{"ending"}) {
		t.Errorf("it deleted %q", got)
	}
}

func TestSweepDeletesOnlyWhatTheExecutorMadeInTheLeaver(t *testing.T) {
	r := start(t,
		rig.Workload("Pod", "a", "specialized", true), rig.Workload("Pod", "a", "own", false), rig.Workload("Deployment", "a", "pool", true),
		rig.Workload("Pod", "b", "specialized", true), rig.Workload("Pod", "stranger", "specialized", true))
	r.Cluster.Label("b")
	// A pool that was being made when the tenant left lands after the first pass.
	var landed atomic.Bool
	r.Objects.PrependReactor("delete", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		if !landed.Swap(true) {
			return false, nil, r.Objects.Tracker().Add(rig.Workload("Deployment", "a", "late", true))
		}
		return false, nil, nil
	})

	r.Cluster.Unlabel("a")
	if left := r.Names(t, Pods); !slices.Equal(left, []string{"a/own", "b/specialized", "stranger/specialized"}) {
		t.Errorf("the pods left are %q", left)
	}
	if left := r.Names(t, Deployments); len(left) > 0 || !landed.Load() {
		t.Errorf("the Deployments left are %q", left)
	}
}

func TestSweepGivesUpOnlyWithoutRights(t *testing.T) {
	for failure, final := range map[error]bool{
		apierrors.NewForbidden(Pods.GroupResource(), "", errors.New("revoked")): true,
		apierrors.NewServiceUnavailable("down"):                                 false,
	} {
		r := start(t)
		r.Objects.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, failure })
		if err := r.cleaner.removed(t.Context(), nswatch.NamespaceRecord{Name: "former"}); !errors.Is(err, failure) || nswatch.IsFinal(err) != final {
			t.Errorf("%v became %v", failure, err)
		}
		if err := r.cleaner.removed(t.Context(), nswatch.NamespaceRecord{Name: "former", UpdatedAt: time.Now()}); err == nil || nswatch.IsFinal(err) {
			t.Errorf("just after the label went, %v became %v", failure, err)
		}
	}
}

func TestCatchUpSweepsOnlyWhereTheRoleMayDelete(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "working")
	objects := []runtime.Object{rig.Workload("Pod", "former", "own", false)}
	for _, name := range []string{"a", "former", "stranger", "working"} {
		objects = append(objects, rig.Workload("Pod", name, "p", true))
	}
	r := start(t, objects...)
	r.Former = []string{"a", "former", "working"}
	r.cleaner.catchUp(t.Context())
	if left := r.Names(t, Pods); !slices.Equal(left, []string{"a/p", "former/own", "stranger/p", "working/p"}) {
		t.Errorf("the pods left are %q", left)
	}
}

func TestCatchUpThatFailsIsReported(t *testing.T) {
	r := rig.New(t, nswatch.RoleExecutor)
	var log strings.Builder
	r.Logger, r.FormerErr = slog.New(slog.NewTextHandler(&log, nil)), errors.New("down")
	Add(r.Runtime, Leftovers{})
	if r.Open(t); !strings.Contains(log.String(), "error=down") {
		t.Errorf("the log is:\n%s", &log)
	}
}

func TestSweepSparesTheNamespaceOfDefaultsPods(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "a")
	r := start(t, rig.Workload("Deployment", "a", "pool-of-default", true))
	r.Cluster.Unlabel("a")
	if left := r.Names(t, Deployments); len(left) != 1 {
		t.Errorf("the Deployments left are %q", left)
	}
}

func TestSweepLeavesABusyServerAlone(t *testing.T) {
	r := start(t)
	r.Objects.ClearActions()
	r.Objects.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewTooManyRequests("busy", 40)
	})
	faketime.Test(t, func(t *testing.T) {
		began := time.Now()
		err := r.cleaner.sweeper("former", "", r.cleaner.isFormer).sweep(t.Context()).err()
		if requests := len(r.Objects.Actions()); !apierrors.IsTooManyRequests(err) || requests != 1 || time.Since(began) < 40*time.Second {
			t.Errorf("%d requests, and %v after %v", requests, err, time.Since(began))
		}
	})
}

func TestSuspensionSparesAnotherNamespacesPods(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "a")
	t.Setenv("FISSION_DEFAULT_NAMESPACE", "home")
	r := start(t, rig.MadeFor("x", "a"), rig.MadeFor("x", "home"))
	r.Cluster.Label("home")
	r.Cluster.Suspend("a")
	r.Cluster.Suspend("home")
	if left := r.Names(t, Deployments); !slices.Equal(left, []string{"a/x"}) {
		t.Errorf("%q are left", left)
	}
}

func TestRefusalDeletesOnlyThatObjectsWorkloads(t *testing.T) {
	r := start(t, rig.MadeFor("refused", "a"), rig.MadeFor("mended", "a"), rig.MadeFor("other", "a"))
	r.RunPods(t, "Function", "a/mended")
	for name, kind := range map[string]string{"mended": "Function", "other": "Package", "refused": "Function"} {
		r.cleaner.sweepRefused(kind, &metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(name)})
	}
	testutil.Eventually(t, func() bool { return len(r.Names(t, Deployments)) < 3 && len(r.cleaner.slots) == 0 })
	if left := r.Names(t, Deployments); !slices.Equal(left, []string{"a/mended", "a/other"}) {
		t.Errorf("%q are left", left)
	}
}

func TestARefusedEnvironmentLosesItsPodsAndGetsNoNewOnes(t *testing.T) {
	for labels, of := range map[string]Leftovers{
		"executorType: poolmgr, environmentUid: ":       Functions(""),
		"owner: buildermgr, envNamespace: a, envName: ": Builders,
	} {
		refused, other := object(t, "Pod", "refused", "labels: {"+labels+"refused}"), object(t, "Pod", "other", "labels: {"+labels+"other}")
		r := startAs(t, of, refused, other)
		r.cleaner.sweepRefused("Environment", &metav1.ObjectMeta{Namespace: "a", Name: "refused", UID: "refused"})
		testutil.Eventually(t, func() bool { return slices.Equal(r.Names(t, Pods), []string{"a/other"}) })
		if _, err := r.deploy(t, &appsv1.Deployment{ObjectMeta: refused.ObjectMeta}); err == nil || !strings.Contains(err.Error(), "refused") {
			t.Errorf("%s: a Deployment for it got %v", of.role, err)
		}
		r.RunPods(t, "Environment", "a/refused")
		_, err := r.deploy(t, &appsv1.Deployment{ObjectMeta: refused.ObjectMeta})
		testutil.Check(t, err)
	}
}

func (r role) deploy(t *testing.T, wanted *appsv1.Deployment) (*appsv1.Deployment, error) {
	return r.Runtime.Client(r.Client).AppsV1().Deployments(wanted.Namespace).Create(t.Context(), wanted, metav1.CreateOptions{})
}

func TestOnlyATenantsDeploymentIsMarkedAndGetsAShortGrace(t *testing.T) {
	r := startAs(t, Connectors)
	r.Cluster.Settings(`{"stopSeconds": 7}`)
	parse := func(namespace, role string, grace int, more string) (d *appsv1.Deployment) {
		testutil.Check(t, yaml.Unmarshal(fmt.Appendf(nil, `
metadata: {namespace: %s, name: d, labels: {%s: %s}}
spec: {template: {metadata: {labels: {%[2]s: %[3]s, %[5]s}}, spec: {terminationGracePeriodSeconds: %[4]d,
  containers: [{lifecycle: {preStop: {sleep: {seconds: %[4]d}}}, livenessProbe: {}}]}}}`, namespace, MadeByLabel, role, grace, more), &d))
		return d
	}
	bounded := parse("a", "keda", 7, "executorType: connector")
	bounded.Spec.Template.Spec.Containers[0].LivenessProbe.TerminationGracePeriodSeconds = ptr.To[int64](probeGrace)
	for _, want := range []*appsv1.Deployment{bounded, parse("static", "nobody", 9999, ""), parse("working", "nobody", 9999, "")} {
		asked := parse(want.Namespace, "nobody", 9999, "")
		got, err := r.deploy(t, asked)
		testutil.Check(t, err)
		if !equality.Semantic.DeepEqual(got.Spec, want.Spec) || !maps.Equal(got.Labels, want.Labels) || asked.Labels[MadeByLabel] != "nobody" {
			t.Errorf("in %s it made %v", want.Namespace, got)
		}
	}
	for _, stop := range []func(string){r.Cluster.Suspend, r.Cluster.Unlabel} {
		stop("a")
		if _, err := r.Runtime.Client(r.Client).AppsV1().Deployments("a").Update(t.Context(), bounded, metav1.UpdateOptions{}); err == nil {
			t.Error("a stopped tenant got a Deployment")
		}
	}
}

func TestAPoolsDeploymentIsRestoredOnlyForAnEnvironmentThatIsServed(t *testing.T) {
	r := start(t)
	r.RunPods(t, "Environment", "a/served")
	for _, name := range []string{"served", "served", "refused"} {
		RestorePool(t.Context(), r.Runtime, r.Client, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{
			Namespace: "a", Name: name, Labels: map[string]string{"environmentNamespace": "a", "environmentName": name}}})
	}
	list, err := r.Client.AppsV1().Deployments("a").List(t.Context(), metav1.ListOptions{})
	if err != nil || len(list.Items) != 1 || list.Items[0].Name != "served" {
		t.Errorf("there are %v (%v)", list, err)
	}
}

func TestOnlyTheExecutorsFinalizerIsRemovedAndOnlyWhereAsked(t *testing.T) {
	function := func(name string) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "fission.io/v1", Kind: "Function"},
			ObjectMeta: metav1.ObjectMeta{Namespace: "static", Name: name, Finalizers: []string{"theirs", "ours"}},
		}
	}
	r := start(t, function("one"), function("two"))
	if !r.IsStatic("static") || r.IsStatic("a") {
		t.Fatal("it takes a labelled tenant for a static one, or the reverse")
	}
	for _, c := range []struct{ name, want string }{{"one", "theirs,theirs ours"}, {"", "theirs,theirs"}} {
		testutil.Check(t, r.cleaner.removeFinalizers(t.Context(), "static", c.name))
		list, err := r.Objects.Resource(functions).List(t.Context(), metav1.ListOptions{})
		testutil.Check(t, err)
		var left []string
		for _, function := range list.Items {
			left = append(left, strings.Join(function.Finalizers, " "))
		}
		if slices.Sort(left); strings.Join(left, ",") != c.want {
			t.Errorf("after %q, the finalizers are %q", c.name, left)
		}
	}
}
