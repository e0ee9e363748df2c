package cluster_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// newCustomer does all that a console has to: it labels a namespace, and binds one ClusterRole there.
func newCustomer(t *testing.T) account {
	t.Helper()
	customer := account{newTenant(t), "owner"}
	bind(t, customer.namespace, customer.binding("customer", "ClusterRole", "nswatch-customer"))
	customer.can(t, customer.namespace, "create functions.fission.io")
	return customer
}

func TestCustomerManagesItsOwnObjectsAndNoneOfOurs(t *testing.T) {
	useChart(t, strangersValues(t))
	customer := newCustomer(t)
	tenant := customer.namespace
	for resource := range cluster.FissionKinds {
		customer.can(t, tenant, "create "+resource+".fission.io, patch "+resource+".fission.io, delete "+resource+".fission.io")
		customer.cannot(t, "default", "list "+resource+".fission.io")
	}
	customer.can(t, tenant, "list pods, get pods/log, list events, get resourcequotas, create configmaps")
	customer.cannot(t, tenant, "create pods, create pods/exec, create deployments.apps, patch namespaces/status, update namespaces/finalize")
	for _, resource := range []string{"namespaces", "serviceaccounts", "resourcequotas", "limitranges", "networkpolicies.networking.k8s.io", "rolebindings.rbac.authorization.k8s.io"} {
		for _, verb := range []string{"create", "update", "patch", "delete"} {
			customer.cannot(t, tenant, verb+" "+resource)
		}
	}
	namespaces := clientOf(t, tenant, customer.name).CoreV1().Namespaces()
	testutil.Check(t, errOf(namespaces.Get(t.Context(), tenant, metav1.GetOptions{})))
	wantRefusal(t, "another namespace", errOf(namespaces.Get(t.Context(), "default", metav1.GetOptions{})), byRBAC)
}

func TestCustomerWritesSecretsButNotTheKeyOrAnAccountsToken(t *testing.T) {
	useChart(t, strangersValues(t))
	customer := newCustomer(t)
	secrets := clientOf(t, customer.namespace, customer.name).CoreV1().Secrets(customer.namespace)
	testutil.Check(t, errOf(secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: named("password")}, metav1.CreateOptions{})))
	testutil.Check(t, secrets.Delete(t.Context(), "password", metav1.DeleteOptions{}))

	const isKey = "holds the tenant's key"
	key := &corev1.Secret{ObjectMeta: named("fission-internal-auth")}
	wantRefusal(t, "creating the key", errOf(secrets.Create(t.Context(), key, dryCreate)), isKey)
	testutil.Check(t, errOf(plane.Client.CoreV1().Secrets(customer.namespace).Create(t.Context(), key, metav1.CreateOptions{})))
	wantRefusal(t, "changing the key", errOf(secrets.Patch(t.Context(), key.Name, types.MergePatchType, []byte(`{"immutable":true}`), dryPatch)), isKey)
	wantRefusal(t, "deleting the key", secrets.Delete(t.Context(), key.Name, dryDelete), isKey)
	wantRefusal(t, "deleting all", secrets.DeleteCollection(t.Context(), dryDelete, metav1.ListOptions{}), byRBAC)
	wantRefusal(t, "the fetcher's token", errOf(secrets.Create(t.Context(), parse[corev1.Secret](t, `
metadata: {name: token, annotations: {kubernetes.io/service-account.name: fission-fetcher}}
type: kubernetes.io/service-account-token`), dryCreate)), "kubectl create token fission-caller")
}

func TestCustomersPodspecPicksNoAccountNodeOrClass(t *testing.T) {
	useChart(t, strangersValues(t))
	customer := newCustomer(t)
	client, err := dynamic.NewForConfig(configOf(t, customer.namespace, customer.name))
	testutil.Check(t, err)
	for _, v := range []verdict{
		{"environments", `{runtime: {podspec: {serviceAccountName: console}}}`, "in spec.runtime.podspec"},
		{"environments", `{runtime: {podspec: {nodeName: control-plane}}}`, "in spec.runtime.podspec"},
		{"environments", `{builder: {podspec: {serviceAccount: console}}}`, "in spec.builder.podspec"},
		{"functions", `{podspec: {priorityClassName: system-node-critical}}`, "in spec.podspec"},
		{"functions", `{podspec: {runtimeClassName: runc}}`, "in spec.podspec"},
		{"messagequeuetriggers", `{podspec: {tolerations: [{operator: Exists}]}}`, "in spec.podspec"},
		{"environments", `{runtime: {podspec: {containers: [{name: go}], nodeSelector: {a: b}}}, builder: {}}`, ""},
		{"functions", `{}`, ""},
	} {
		objects := client.Resource(cluster.FissionResource(v.resource)).Namespace(customer.namespace)
		if err := errOf(objects.Create(t.Context(), fissionObject(t, v.resource, v.spec), dryCreate)); v.refusal != "" {
			wantRefusal(t, v.spec, err, v.refusal)
		} else if err != nil {
			t.Errorf("%s: %v", v.spec, err)
		}
	}

	// An administrator may set such a field, and the customer may then keep it.
	functions := cluster.FissionResource("functions")
	testutil.Check(t, errOf(plane.Dynamic.Resource(functions).Namespace(customer.namespace).Create(t.Context(),
		fissionObject(t, "functions", `{podspec: {runtimeClassName: gvisor}}`), metav1.CreateOptions{})))
	patch := func(body string) error {
		return errOf(client.Resource(functions).Namespace(customer.namespace).Patch(t.Context(), "example", types.MergePatchType, []byte(body), dryPatch))
	}
	testutil.Check(t, patch(`{"spec":{"functionTimeout":5}}`))
	wantRefusal(t, "another class", patch(`{"spec":{"podspec":{"runtimeClassName":"runc"}}}`), "in spec.podspec")
}

func TestCustomerMakesTokensForAnAccountThatInvokesOnlyItsFunctions(t *testing.T) {
	useChart(t, strangersValues(t))
	startProvisioner(t)
	customer, other := newCustomer(t), newTenant(t)
	caller := account{customer.namespace, "fission-caller"}
	client := clientOf(t, customer.namespace, customer.name)
	const invoke = "invoke functions.fission.io"
	caller.can(t, caller.namespace, invoke)
	testutil.Check(t, errOf(requestToken(t, client, caller, 3600, "nswatch")))
	wantRefusal(t, "the fetcher's token", errOf(requestToken(t, client, account{caller.namespace, "fission-fetcher"}, 3600)), byRBAC)
	account{other, caller.name}.can(t, other, invoke)
	caller.cannot(t, other, invoke)
	caller.cannot(t, caller.namespace, "get functions.fission.io, get secrets")

	// Deleting the account revokes its tokens, and the customer can make new ones.
	testutil.Check(t, plane.Client.CoreV1().ServiceAccounts(caller.namespace).Delete(t.Context(), caller.name, metav1.DeleteOptions{}))
	testutil.Eventually(t, func() error { return errOf(requestToken(t, client, caller, 3600, "nswatch")) })
}
