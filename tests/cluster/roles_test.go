package cluster_test

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/fission"
	"nswatch/fission/buildermgr"
	"nswatch/fission/executor"
	"nswatch/fission/router"
)

// component stands in for a part of Fission. Under its own account, it creates
// an object on Add and deletes it on Remove, and records any refusal.
func component(t *testing.T, h *history, a account, name, resource string) fission.Hooks {
	t.Helper()
	client, err := dynamic.NewForConfig(configOf(t, a.namespace, a.name))
	testutil.Check(t, err)
	objects := client.Resource(cluster.FissionResource(resource))
	object := fissionObject(t, resource, "{}")
	object.SetName(name)
	record := func(namespace, event string, err error) error {
		if err != nil {
			event += " failed: " + err.Error()
		}
		h.add(namespace, event)
		return nil
	}
	return fission.Hooks{
		Add: func(ctx context.Context, namespace string) error {
			object := object.DeepCopy()
			object.Object["spec"] = map[string]any{"relativeurl": "/" + namespace}
			return record(namespace, "+"+name, errOf(objects.Namespace(namespace).Create(ctx, object, metav1.CreateOptions{})))
		},
		Remove: func(ctx context.Context, namespace string) error {
			return record(namespace, "-"+name, objects.Namespace(namespace).Delete(ctx, name, metav1.DeleteOptions{}))
		},
	}
}

func runThreeRoles(t *testing.T, builderAccount account) {
	var executorHeard, routerHeard, builderHeard history
	started := func(m nswatch.NamespaceManager, err error) {
		testutil.Check(t, err)
		t.Cleanup(func() { stop(t, m) })
	}
	started(router.StartNSWatcher(t.Context(), fission.Options{Options: as(t, routerAccount)}, router.Config{
		Triggers: component(t, &routerHeard, routerAccount, "triggers", "httptriggers"),
	}))
	started(buildermgr.StartNSWatcher(t.Context(), fission.Options{Options: as(t, builderAccount)}, buildermgr.Config{
		Environments: component(t, &builderHeard, builderAccount, "environments", "environments"),
		Packages:     component(t, &builderHeard, builderAccount, "packages", "packages"),
	}))
	started(executor.StartNSWatcher(t.Context(), fission.Options{Options: as(t, executorAccount)}, executor.Config{
		Types: map[string]fission.Hooks{
			"newdeploy": component(t, &executorHeard, executorAccount, "newdeploy", "functions"),
			"poolmgr":   component(t, &executorHeard, executorAccount, "poolmgr", "functions"),
		},
	}))

	tenant := newTenant(t)
	executorHeard.is(t, tenant, "+newdeploy", "+poolmgr")
	routerHeard.is(t, tenant, "+triggers")
	builderHeard.is(t, tenant, "+environments", "+packages")

	testutil.Check(t, plane.Unlabel(t.Context(), tenant))
	executorHeard.is(t, tenant, "+newdeploy", "+poolmgr", "-poolmgr", "-newdeploy")
	routerHeard.is(t, tenant, "+triggers", "-triggers")
	builderHeard.is(t, tenant, "+environments", "+packages", "-packages", "-environments")
}

func TestThreeRolesCanActFromTheirFirstWordToTheirLast(t *testing.T) {
	useChart(t, defaultValues)
	runThreeRoles(t, account{fissionNS, "fission-buildermgr"})
}

func TestRoleNeedNotWaitWhereAnotherToolGrantsRights(t *testing.T) {
	useChart(t, defaultValues)
	heard := &history{}
	before := attemptedWrites(t)
	m, err := executor.StartNSWatcher(t.Context(), fission.Options{Options: as(t, executorAccount), SkipRoleWait: true}, executor.Config{
		SkipProvisioning: true,
		Types: map[string]fission.Hooks{"poolmgr": {Add: func(_ context.Context, namespace string) error {
			heard.add(namespace, "added")
			return nil
		}}},
	})
	testutil.Check(t, err)
	t.Cleanup(func() { stop(t, m) })
	heard.is(t, newTenant(t), "added")
	if writes := attemptedWrites(t) - before; writes != 0 {
		t.Errorf("it tried %d writes", writes)
	}
}
