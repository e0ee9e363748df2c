//go:build cgo

package bundle

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"nswatch"
)

func namespaceObject(name string, labels map[string]string) runtime.Object {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
	}
}

func roleBinding(namespace, role string) runtime.Object {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "nswatch-" + role, Labels: map[string]string{"nswatch.fission.io/role": role}},
	}
}

func TestStartSweepsOnlyTenantsThatLeftWhileTheRoleWasDown(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "working")
	// The manager's list has only "a". "unheard" was labelled after it.
	objects := []runtime.Object{workload("Pod", "former", "own", false), workload("Pod", "stranger", "p", true), namespaceObject("stranger", nil)}
	for name, labels := range map[string]map[string]string{
		"a": nil, "former": nil, "working": nil, "unheard": {"fission.io/managed": "true"}, "paused": {"fission.io/managed": "false"},
	} {
		objects = append(objects, namespaceObject(name, labels), roleBinding(name, "executor"), workload("Pod", name, "p", true))
	}
	all := []string{"a/p", "former/own", "former/p", "paused/p", "stranger/p", "unheard/p", "working/p"}
	for setting, swept := range map[string][]string{
		"NSWATCH_SELECTOR=":                   {"former/p", "paused/p"},
		"NSWATCH_SELECTOR=fission.io/managed": {"former/p"},
		"NSWATCH_REMOVAL_STRATEGY=track-only": nil,
		"NSWATCH_WAIT_FOR_ROLE=false":         nil,
	} {
		t.Run(setting, func(t *testing.T) {
			variable, value, _ := strings.Cut(setting, "=")
			t.Setenv(variable, value)
			want := slices.DeleteFunc(slices.Clone(all), func(pod string) bool { return slices.Contains(swept, pod) })
			if left := start(t, nswatch.RoleExecutor, true, objects...).names(t, pods); !slices.Equal(left, want) {
				t.Errorf("the pods left are %q, want %q", left, want)
			}
		})
	}
}

func TestStartSweepsAFormerTenantsBuilders(t *testing.T) {
	deployment := func(name, environmentNamespace string) runtime.Object {
		object := workload("Deployment", "former", name, false)
		object.Labels = map[string]string{"owner": "buildermgr", "envNamespace": environmentNamespace}
		return object
	}
	r := start(t, nswatch.RoleBuildermgr, true, namespaceObject("former", nil), roleBinding("former", "buildermgr"),
		deployment("builder", "former"), deployment("own", ""), workload("Deployment", "former", "pool", true))
	if left := r.names(t, deployments); !slices.Equal(left, []string{"former/own", "former/pool"}) {
		t.Errorf("the Deployments left are %q", left)
	}
}

func TestNamespaceThatCannotBeReadIsReportedAndSpared(t *testing.T) {
	r := start(t, nswatch.RoleExecutor, true)
	for _, name := range []string{"hidden", "former"} {
		for _, object := range []runtime.Object{namespaceObject(name, nil), roleBinding(name, "executor"), workload("Pod", name, "p", true)} {
			must(t, r.metadata.Tracker().Add(object))
		}
	}
	r.metadata.PrependReactor("get", "namespaces", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.(clienttesting.GetAction).GetName() == "hidden", nil, apierrors.NewServiceUnavailable("down")
	})
	var log strings.Builder
	r.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	r.catchUp(t.Context(), settings{waitForRole: true, removal: nswatch.NamespaceRemovalStrategyDispatchRemove})
	if left := r.names(t, pods); !slices.Equal(left, []string{"hidden/p"}) || !strings.Contains(log.String(), "read the namespace hidden: down") {
		t.Errorf("the pods left are %q, and the log is:\n%s", left, &log)
	}
}
