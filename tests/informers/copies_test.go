package informers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"nswatch/bundle"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func TestTenantGetsCopiesOfSharedObjectsAndOfNoOthers(t *testing.T) {
	tenant, shared, other := newNamespace(t, nil), newNamespace(t, nil), newNamespace(t, nil)
	testutil.Check(t, c.InstallChart(t.Context(), cluster.Values{"betweenTenants": cluster.Values{"references": cluster.Values{"sharedNamespaces": []string{shared}}}}))
	t.Cleanup(func() { testutil.Check(t, c.InstallChart(context.Background(), nil)) })
	executor := startExecutor(t)
	go executor.Informer(executor.fission, &Environment{}, 0, bundle.Selectors{}).RunWithContext(executor.ctx)
	for _, namespace := range []string{tenant, shared, other} {
		createPod(t, namespace)
		create(t, "environments", namespace, "env", `{runtime: {image: one, podspec: {containers: [{name: env}, {name: helper}]}}}`)
		create(t, "packages", namespace, "code", `{environment: {namespace: `+namespace+`, name: env}, source: {url: s}, deployment: {url: d}}`)
		testutil.Check(t, c.Label(t.Context(), namespace))
		executor.awaitConfirmed(t, namespace)
	}
	awaitSpec := func(resource string, name cache.ObjectName, want string) {
		t.Helper()
		testutil.Check(t, cluster.Eventually(t.Context(), func() error {
			object, err := objectsOf(resource, name.Namespace).Get(t.Context(), name.Name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) && want == "" {
				return nil
			} else if err != nil {
				return err
			}
			if spec, _ := json.Marshal(object.Object["spec"]); string(spec) != want {
				return fmt.Errorf("the spec of %s is %s, want %s", name, spec, want)
			}
			return nil
		}))
	}

	private := cache.NewObjectName(other, "env")
	if local := executor.Copies.LocalEnvironment(t.Context(), tenant, private); local != private {
		t.Errorf("another tenant's environment became %s", local)
	}
	if local := executor.Copies.LocalPackage(tenant, cache.NewObjectName(other, "code")); local.Namespace != other {
		t.Errorf("another tenant's package became %s", local)
	}
	pkg := executor.Copies.LocalPackage(tenant, cache.NewObjectName(shared, "code"))
	awaitSpec("packages", pkg, `{"deployment":{"url":"d"},"environment":{"name":"env","namespace":"`+tenant+`"}}`)

	original := cache.NewObjectName(shared, "env")
	environment := executor.Copies.LocalEnvironment(t.Context(), tenant, original)
	if environment.Namespace != tenant || pkg.Namespace != tenant {
		t.Fatalf("the copies are %s and %s", environment, pkg)
	}
	spec := `{"runtime":{"image":"one","podspec":{"containers":[{"name":"` + environment.Name + `"},{"name":"helper"}]}}}`
	awaitSpec("environments", environment, spec)

	t.Log("The builder manager uses the same copy, and does not write it, which would restart the builder.")
	version := func() string {
		object, err := objectsOf("environments", tenant).Get(t.Context(), environment.Name, metav1.GetOptions{})
		testutil.Check(t, err)
		return object.GetResourceVersion()
	}
	before, buildermgr := version(), startRole(t, nswatch.RoleBuildermgr)
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		if !buildermgr.manager.IsTenant(tenant) || !buildermgr.manager.IsTenant(shared) {
			return fmt.Errorf("its tenants are %q", buildermgr.manager.Snapshot())
		}
		return nil
	}))
	if local := buildermgr.Copies.LocalEnvironment(t.Context(), tenant, original); local != environment || version() != before {
		t.Errorf("it uses %s, at version %s after %s", local, version(), before)
	}

	t.Log("A copy follows its original with no call, to its end.")
	change(t, "environments", shared, "env", `{runtime: {image: two}}`)
	awaitSpec("environments", environment, strings.Replace(spec, "one", "two", 1))
	testutil.Check(t, objectsOf("environments", shared).Delete(t.Context(), "env", metav1.DeleteOptions{}))
	awaitSpec("environments", environment, "")
	if log := strings.Join(append(executor.log.of(""), buildermgr.log.of("")...), ""); strings.Contains(log, "shared") {
		t.Errorf("a copy failed:\n%s", log)
	}
}
