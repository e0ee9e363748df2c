package cluster_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// verdict says what a policy makes of a spec, in which OWN stands for the tenant.
type verdict struct {
	resource, spec string
	// refusal is part of the reason, or "" if the object is admitted.
	refusal string
}

// checkVerdicts needs a first verdict that refuses, to see that the tenant's label is in force.
func checkVerdicts(t *testing.T, tenant string, verdicts ...verdict) {
	t.Helper()
	try := func(v verdict, namespace string) error {
		object := fissionObject(t, v.resource, strings.ReplaceAll(v.spec, "OWN", tenant))
		return errOf(plane.Dynamic.Resource(cluster.FissionResource(v.resource)).Namespace(namespace).Create(t.Context(), object, dryCreate))
	}
	testutil.Eventually(t, func() error { return refusal(try(verdicts[0], tenant), verdicts[0].refusal) })
	for _, v := range verdicts {
		if err := try(v, tenant); v.refusal != "" {
			wantRefusal(t, v.spec, err, v.refusal)
		} else if err != nil {
			t.Errorf("%s: %v", v.spec, err)
		}
		if err := try(v, "default"); err != nil {
			t.Errorf("%s, outside any tenant: %v", v.spec, err)
		}
	}
}

func TestTenantsReferOnlyToThemselvesByDefault(t *testing.T) {
	useChart(t, defaultValues)
	checkVerdicts(t, newTenant(t),
		verdict{"functions", `{environment: {namespace: other}}`, "spec.environment.namespace"},
		verdict{"functions", `{package: {packageref: {namespace: other}}}`, "spec.package.packageref.namespace"},
		verdict{"functions", `{secrets: [{namespace: OWN}, {namespace: other}]}`, "spec.secrets"},
		verdict{"functions", `{configmaps: [{namespace: other}]}`, "spec.configmaps"},
		verdict{"packages", `{environment: {namespace: other}}`, "spec.environment.namespace"},
		verdict{"kuberneteswatchtriggers", `{namespace: other}`, "spec.namespace"},
		verdict{"kuberneteswatchtriggers", `{namespace: ""}`, "spec.namespace"},
		verdict{"kuberneteswatchtriggers", `{type: pod}`, "spec.namespace"},
		verdict{"kuberneteswatchtriggers", `{namespace: OWN}`, ""},
		verdict{"functions", `{environment: {namespace: OWN}, package: {packageref: {namespace: OWN}}, secrets: [{namespace: OWN}]}`, ""},
		verdict{"functions", `{environment: {name: "", namespace: ""}, package: {}, secrets: null, configmaps: []}`, ""},
		verdict{"httptriggers", `{prefix: /}`, ""},
	)
}

func TestOlderReferenceMayStayButNotSpread(t *testing.T) {
	useChart(t, defaultValues)
	tenant := newNamespace(t, "tenant")
	functions := plane.Dynamic.Resource(cluster.FissionResource("functions")).Namespace(tenant)
	testutil.Check(t, errOf(functions.Create(t.Context(), fissionObject(t, "functions", `{environment: {namespace: other}}`), metav1.CreateOptions{})))
	testutil.Check(t, plane.Label(t.Context(), tenant))
	patch := func(body string) error {
		return errOf(functions.Patch(t.Context(), "example", types.MergePatchType, []byte(body), dryPatch))
	}
	testutil.Eventually(t, func() error { return refusal(patch(`{"spec":{"secrets":[{"namespace":"other"}]}}`), "spec.secrets") })
	wantRefusal(t, "a third namespace", patch(`{"spec":{"environment":{"namespace":"third"}}}`), "spec.environment.namespace")
	testutil.Check(t, patch(`{"spec":{"functionTimeout":5}}`))
}

func TestTenantsMayReferToASharedNamespace(t *testing.T) {
	useChart(t, isolatedValues(t))
	checkVerdicts(t, newTenant(t),
		verdict{"functions", `{environment: {namespace: other}}`, "spec.environment.namespace"},
		verdict{"functions", `{environment: {namespace: runtimes}}`, ""},
	)
}

func TestRoutesStayUnderTheTenantsPrefix(t *testing.T) {
	useChart(t, isolatedValues(t))
	const outside = "or lie under"
	checkVerdicts(t, newTenant(t),
		verdict{"httptriggers", `{prefix: /}`, outside},
		verdict{"httptriggers", `{relativeurl: /other/f}`, outside},
		verdict{"httptriggers", `{relativeurl: /OWN0/f}`, outside},
		verdict{"httptriggers", `{relativeurl: "/OWN{rest:.*}"}`, outside},
		verdict{"httptriggers", `{relativeurl: /OWN/f, prefix: /other}`, outside},
		verdict{"httptriggers", `{relativeurl: ""}`, outside},
		verdict{"httptriggers", `{relativeurl: /OWN/f, createingress: true, ingressconfig: {path: /}}`, outside},
		verdict{"httptriggers", `{relativeurl: "/OWN/{x:a)|(?:.*}"}`, "parenthesis"},
		verdict{"httptriggers", `{relativeurl: /OWN/../other}`, ".. segment"},
		verdict{"httptriggers", `{relativeurl: "/OWN/items/{id:[0-9]+}", prefix: "", ingressconfig: {path: /unused}}`, ""},
		verdict{"httptriggers", `{prefix: /OWN, createingress: true, ingressconfig: {path: /OWN/}}`, ""},
	)

	createNamespace(t, "fission-function", tenantLabel)
	checkVerdicts(t, "fission-function", verdict{"httptriggers", `{prefix: /OWN}`, "belongs to the router"})
}

func TestOlderRouteMayStayButNotMove(t *testing.T) {
	useChart(t, isolatedValues(t))
	tenant := newNamespace(t, "tenant")
	triggers := plane.Dynamic.Resource(cluster.FissionResource("httptriggers")).Namespace(tenant)
	testutil.Check(t, errOf(triggers.Create(t.Context(), fissionObject(t, "httptriggers", `{relativeurl: /old}`), metav1.CreateOptions{})))
	testutil.Check(t, plane.Label(t.Context(), tenant))
	patch := func(body string) error {
		return errOf(triggers.Patch(t.Context(), "example", types.MergePatchType, []byte(body), dryPatch))
	}
	testutil.Eventually(t, func() error { return refusal(patch(`{"spec":{"prefix":"/"}}`), "or lie under") })
	testutil.Check(t, patch(`{"spec":{"functionref":{"name":"next"}}}`))
}
