//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

const (
	planLabel      = "nswatch.fission.io/plan"
	suspendedLabel = "nswatch.fission.io/suspended"

	audience    = "nswatch"
	receiverURL = "http://receiver.operator"
)

// operatorObjects are what an operator has besides Fission: a billing receiver,
// and an account that may invoke every function.
const operatorObjects = `---
{apiVersion: v1, kind: Namespace, metadata: {name: operator}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: fission}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator, namespace: operator}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: invoke},
 rules: [{apiGroups: [fission.io], resources: [functions], verbs: [invoke]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: operator},
 roleRef: {kind: ClusterRole, name: invoke}, subjects: [{kind: ServiceAccount, name: operator, namespace: operator}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: receiver, namespace: fission}, stringData: {token: for-the-receiver}}
---
{apiVersion: v1, kind: Service, metadata: {name: receiver, namespace: operator},
 spec: {selector: {app: receiver}, ports: [{port: 80, targetPort: 8888}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: receiver, namespace: operator, labels: {app: receiver}},
 spec: {serviceAccountName: operator, containers: [
   {name: receiver, image: "` + runtimeImage + `", args: [receiver], env: [{name: TOKEN, value: for-the-receiver}]}]}}
`

// forStrangers runs a step under values-layer3.yaml. Meanwhile call, and all
// that is built on it, carries the operator's token.
func (w *world) forStrangers(step func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		if get(receiverURL+"/events").status != http.StatusOK {
			testutil.Check(t, w.Apply(t.Context(), operatorObjects))
		}
		w.installForStrangers(t)
		w.installFission(t, release{bundle: given.bundle})
		patiently(t, "the receiver", func() error { return get(receiverURL + "/events").want(http.StatusOK) })
		operatorToken.Store(w.token(t, "operator", "operator", audience))
		t.Cleanup(func() { operatorToken.Store("") })
		step(t)
	}
}

// installForStrangers installs our chart with values-layer3.yaml, testdata/values.yaml and the flags.
func (w *world) installForStrangers(t *testing.T, flags ...string) {
	t.Helper()
	before := w.chart
	w.installChart(t, cluster.Chart(), append([]string{
		"--values", filepath.Join(cluster.Chart(), "values-layer3.yaml"),
		"--values", filepath.Join(cluster.Root(), "tests", "e2e", "testdata", "values.yaml")}, flags...)...)
	if !slices.Equal(before, w.chart) {
		testutil.Check(t, w.WaitForPolicies(t.Context()))
	}
}

// token makes one for an account that exists. With no audience, it is for the API server.
func (w *world) token(t *testing.T, namespace, account string, audiences ...string) string {
	t.Helper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	return testutil.Must(w.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account, request, metav1.CreateOptions{}))(t).Status.Token
}

func userName(namespace, account string) string {
	return fmt.Sprintf("system:serviceaccount:%s:%s", namespace, account)
}

// customer is a tenant with the function hello, from whose pod it acts.
type customer struct {
	inside
	name, hello string
	// token is that of its account "caller", which may invoke its own functions.
	token string
}

const callerObjects = `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: caller, namespace: $NS}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: caller, namespace: $NS},
 roleRef: {kind: ClusterRole, name: invoke}, subjects: [{kind: ServiceAccount, name: caller}]}
`

// customers makes two, since their pods can start together.
func (w *world) customers(t *testing.T, first, second string) (_, _ customer) {
	t.Helper()
	w.tenants(t, first, second)
	testutil.Check(t, errors.Join(w.createHello(first), w.createHello(second)))
	return w.customer(t, first), w.customer(t, second)
}

// customer takes a tenant that has the objects of createHello.
func (w *world) customer(t *testing.T, name string) customer {
	t.Helper()
	testutil.Check(t, w.Apply(t.Context(), strings.ReplaceAll(callerObjects, "$NS", name)))
	hello := name + "/hello"
	return customer{w.inside(t, name, awaitServed(t, hello).Pod), name, hello, w.token(t, name, "caller", audience)}
}

// callOwn calls its own function hello through the router. query is empty, or starts with "?".
func (c customer) callOwn(query string) response { return c.call(c.hello+query, c.token) }

// setLabel takes the label off for an empty value.
func (w *world) setLabel(t *testing.T, tenant, key, value string) {
	t.Helper()
	labels := map[string]any{key: nil}
	if value != "" {
		labels[key] = value
	}
	testutil.Check(t, w.PatchLabels(t.Context(), tenant, labels))
}

func (w *world) awaitReason(t *testing.T, tenant, reason string) {
	t.Helper()
	eventually(t, "the condition of "+tenant, func() error {
		condition := node.Served(testutil.Must(w.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{}))(t))
		return unless(condition.Status == "False" && condition.Reason == reason, "it is %+v, want False/%s", condition, reason)
	})
}

// routerMetric adds up the router's samples that have a label, given as name="value".
func (w *world) routerMetric(t *testing.T, name, label string) int {
	t.Helper()
	r := get(w.role(t, "router").url(8080, "/metrics"))
	testutil.Check(t, r.want(http.StatusOK))
	return sumMetric(r.body, name, label)
}

func forbidden(err error) error {
	return unless(apierrors.IsForbidden(err), "want it forbidden, got the error %v", err)
}
