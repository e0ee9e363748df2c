//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// consoleObjects are all that a console makes for a customer, whose account is kept outside its tenant.
const consoleObjects = `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: customer, namespace: shop},
 roleRef: {kind: ClusterRole, name: nswatch-customer}, subjects: [{kind: ServiceAccount, name: shopkeeper, namespace: operator}]}
`

func (w *world) customerAccount(t *testing.T) {
	const tenant = "shop"
	w.tenants(t, tenant)
	other := w.customer(t, w.bystander(t))
	kubeconfig := testutil.Must(w.ServiceAccountKubeconfig(t.Context(), "operator", "shopkeeper"))(t)
	config := testutil.Must(clientcmd.LoadFromFile(kubeconfig))(t)
	config.Contexts[config.CurrentContext].Namespace = tenant
	testutil.Check(t, errors.Join(clientcmd.WriteToFile(*config, kubeconfig), w.Apply(t.Context(), consoleObjects), w.awaitCondition("True", tenant)))
	shopkeeper := &cluster.Cluster{Dir: w.Dir, Kubeconfig: kubeconfig}
	kubectl := func(command string) (string, error) {
		return shopkeeper.Kubectl(t.Context(), "", strings.Fields(command)...)
	}
	token := strings.TrimSpace(testutil.Must(kubectl("create token fission-caller --audience " + audience))(t))

	t.Run("StockCommandManagesAFunction", func(t *testing.T) {
		fission := w.stockCommand(t, kubeconfig)
		run := func(command string) string {
			t.Helper()
			return testutil.Must(fission(append(strings.Fields(command), "--namespace", tenant)...))(t)
		}
		code := filepath.Join(t.TempDir(), "code")
		awaitCode := func(want string) {
			eventually(t, "the function's code", func() error {
				r := other.call("shop/till", token)
				return errors.Join(r.from("shop/till"), unless(r.Code == want, "it is %q", r.Code))
			})
		}
		testutil.Check(t, os.WriteFile(code, []byte("first"), 0o644))
		run("environment create --name env --version 3 --poolsize 1 --image " + runtimeImage)
		run("function create --name till --env env --code " + code)
		// Its "route create" lists every namespace's triggers, which no customer may.
		_, err := fission("route", "create", "--name", "till", "--function", "till", "--url", "/shop/till", "--namespace", tenant)
		testutil.Check(t, unless(err != nil && strings.Contains(err.Error(), "at the cluster scope"), "route create gives the error %v", err))
		testutil.Must(shopkeeper.Kubectl(t.Context(), `---
{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: till},
  spec: {relativeurl: /shop/till, methods: [GET], functionref: {type: name, name: till}}}`, "create", "--filename", "-"))(t)
		awaitCode("first")
		log := testutil.Must(kubectl("logs --selector functionName=till --container env"))(t)
		testutil.Check(t, unless(strings.Contains(log, "loaded shop/till"), "kubectl gives the log %q", log))

		testutil.Check(t, os.WriteFile(code, []byte("second"), 0o644))
		run("function update --name till --code " + code)
		awaitCode("second")
		testutil.Check(t, unless(strings.Contains(run("function list"), "till"), "the function is not listed"))
		run("route delete --name till")
		run("function delete --name till")
		awaitNotFound(t, "shop/till")
	})
	t.Run("TokenOpensNoOtherTenant", func(t *testing.T) { testutil.Check(t, other.call(other.hello, token).want(http.StatusForbidden)) })
	t.Run("CannotChangeWhatIsOurs", func(t *testing.T) {
		for _, command := range []string{
			"label namespace shop " + planLabel + "=large",
			"delete resourcequota nswatch", "delete limitrange nswatch", "delete networkpolicy nswatch",
			"delete rolebinding nswatch-router", "delete serviceaccount fission-fetcher",
			"create token fission-fetcher",
			"get functions --namespace " + other.name,
		} {
			if _, err := kubectl(command); err == nil || !strings.Contains(strings.ToLower(err.Error()), "forbidden") {
				t.Errorf("kubectl %s should be forbidden. The error is: %v", command, err)
			}
		}
	})
}
