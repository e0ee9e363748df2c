package cluster_test

import (
	"reflect"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func TestValuesForStrangersIncludeTheIsolationObjects(t *testing.T) {
	got, want := *parse[cluster.Values](t, strangersValues(t)), *parse[cluster.Values](t, chartFile(t, "values-isolation.yaml"))
	for key := range want {
		if !reflect.DeepEqual(got[key], want[key]) {
			t.Errorf("%s is %v, want %v", key, got[key], want[key])
		}
	}
}

// requestToken asks for a token. With no audience, it is one for the API server.
func requestToken(t *testing.T, client kubernetes.Interface, of account, seconds int64, audiences ...string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences, ExpirationSeconds: &seconds}}
	request, err := client.CoreV1().ServiceAccounts(of.namespace).CreateToken(t.Context(), of.name, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}

func TestOnlyTheRouterReviewsAndOnlyTriggerRolesInvoke(t *testing.T) {
	useChart(t, strangersValues(t))
	const reviews, invoke = "create tokenreviews.authentication.k8s.io, create subjectaccessreviews.authorization.k8s.io", "invoke functions.fission.io"
	routerAccount.can(t, "", reviews)
	for _, role := range []string{"timer", "kubewatcher", "kafka"} {
		caller := account{fissionNS, "fission-" + role}
		caller.can(t, "default", invoke)
		caller.cannot(t, "", reviews)
	}
	for _, other := range []account{routerAccount, executorAccount, {fissionNS, "fission-keda"}} {
		other.cannot(t, "default", invoke)
		other.can(t, "", "enforce settings.nswatch.fission.io")
	}
	// The guard takes each of these for the sign of another grant.
	executorAccount.cannot(t, "default", "create roles.rbac.authorization.k8s.io, create replicationcontrollers, patch events")
	executorAccount.cannot(t, fissionNS, "update leases.coordination.k8s.io")
}

func TestTriggerRoleMakesOnlyShortTokensOfItsOwnForTheRouter(t *testing.T) {
	useChart(t, strangersValues(t))
	own := account{fissionNS, "fission-timer"}
	timer := clientOf(t, own.namespace, own.name)
	testutil.Eventually(t, func() error { return errOf(requestToken(t, timer, own, 3600, "nswatch")) })
	const guarded = "callers.audience"
	wantRefusal(t, "for the API server", errOf(requestToken(t, timer, own, 3600)), guarded)
	wantRefusal(t, "for a second audience", errOf(requestToken(t, timer, own, 3600, "nswatch", "vault")), guarded)
	wantRefusal(t, "for a week", errOf(requestToken(t, timer, own, 7*86400, "nswatch")), guarded)
	wantRefusal(t, "of the executor", errOf(requestToken(t, timer, executorAccount, 3600, "nswatch")), byRBAC)
}

func TestProvisionerCannotChangeAPlanOrASuspension(t *testing.T) {
	useChart(t, strangersValues(t))
	tenant := newTenant(t)
	testutil.Check(t, plane.PatchLabels(t.Context(), tenant, map[string]any{
		"nswatch.fission.io/plan": "small", "nswatch.fission.io/suspended": "true", "pod-security.kubernetes.io/enforce": "baseline",
	}))
	namespaces := clientOf(t, fissionNS, "fission-executor").CoreV1().Namespaces()
	for _, label := range []string{`"nswatch.fission.io/plan":"large"`, `"nswatch.fission.io/plan":null`, `"nswatch.fission.io/suspended":null`} {
		patch := []byte(`{"metadata":{"labels":{` + label + `}}}`)
		for _, subresource := range [][]string{nil, {"status"}} {
			testutil.Eventually(t, func() error {
				return refusal(errOf(namespaces.Patch(t.Context(), tenant, types.MergePatchType, patch, dryPatch, subresource...)), "may change nothing")
			})
		}
	}
}

func TestTenantsKeepToTheAllowListsAndToTheirFunctionsPaths(t *testing.T) {
	useChart(t, strangersValues(t))
	tenant := newTenant(t)
	const ingress = `relativeurl: /OWN/f, createingress: true, ingressconfig: `
	checkVerdicts(t, tenant,
		verdict{"httptriggers", `{` + ingress + `{annotations: {example.com/snippet: a}}}`, "ingress.annotations (allowed here: none)"},
		verdict{"httptriggers", `{` + ingress + `{tls: fission-webhook-certs}}`, "ingress.tlsSecrets (allowed here: " + tenant + ".*)"},
		verdict{"httptriggers", `{` + ingress + `{tls: OWN.shop, annotations: null}}`, ""},
		verdict{"httptriggers", `{relativeurl: /OWN/f, ingressconfig: {tls: unused}}`, ""},
		verdict{"messagequeuetriggers", `{topic: OWN-2.orders}`, "spec.topic"},
		verdict{"messagequeuetriggers", `{topic: OWN.in, respTopic: other.in}`, "spec.respTopic"},
		verdict{"messagequeuetriggers", `{topic: OWN.in, errorTopic: other.in, mqtkind: keda}`, "spec.errorTopic"},
		verdict{"messagequeuetriggers", `{topic: OWN.in, respTopic: OWN.out, errorTopic: ""}`, ""},
		verdict{"kuberneteswatchtriggers", `{namespace: OWN, functionref: {name: ../other/f}}`, "spec.functionref.name"},
		verdict{"timetriggers", `{functionref: {name: f}, subpath: /../../other/f}`, "spec.subpath"},
		verdict{"timetriggers", `{functionref: {name: f}, subpath: /%2E%2e/other}`, "spec.subpath"},
		verdict{"timetriggers", `{functionref: {name: f}, subpath: "/a..b?next=/../"}`, ""},
	)
}

func TestOlderTriggersCanStillBeFinalized(t *testing.T) {
	useChart(t, strangersValues(t))
	tenant := newNamespace(t, "tenant")
	specs := map[string][2]string{
		"httptriggers":         {`{relativeurl: /` + tenant + `, createingress: true, ingressconfig: {tls: a}}`, `{"ingressconfig":{"tls":"b"}}`},
		"messagequeuetriggers": {`{topic: a}`, `{"topic":"b"}`},
		"timetriggers":         {`{subpath: /../a}`, `{"subpath":"/../b"}`},
	}
	for resource, spec := range specs {
		objects := plane.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(tenant)
		testutil.Check(t, errOf(objects.Create(t.Context(), fissionObject(t, resource, spec[0]), metav1.CreateOptions{})))
	}
	testutil.Check(t, plane.Label(t.Context(), tenant))
	for resource, spec := range specs {
		patch := func(body string) error {
			objects := plane.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(tenant)
			return errOf(objects.Patch(t.Context(), "example", types.MergePatchType, []byte(body), dryPatch))
		}
		testutil.Eventually(t, func() error { return refusal(patch(`{"spec":`+spec[1]+`}`), "must") })
		testutil.Check(t, patch(`{"metadata":{"finalizers":["example.com/hold"]}}`))
	}
}
