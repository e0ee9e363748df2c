//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"nswatch"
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

	t.Run("TheCommandDoesTheWholeJob", func(t *testing.T) {
		dir := t.TempDir()
		fission := w.command(t, dir, kubeconfig, "FISSION_ROUTER_URL="+routerURL)
		run := func(command string, wanted ...string) string {
			t.Helper()
			printed := testutil.Must(fission(strings.Fields(command)...))(t)
			for _, text := range wanted {
				testutil.Check(t, unless(strings.Contains(printed, text), "fission %s prints %.2000q, want %q", command, printed, text))
			}
			testutil.Check(t, unless(!strings.Contains(printed, "forbidden"), "fission %s prints %q", command, printed))
			return printed
		}
		write := func(code string) { testutil.Check(t, os.WriteFile(filepath.Join(dir, "code"), []byte(code), 0o644)) }
		awaitCode := func(route, function, want string) {
			t.Helper()
			patiently(t, "the function's code", func() error {
				r := other.call(route, token)
				return errors.Join(r.from(function), unless(r.Code == want, "it is %.100q", r.Code))
			})
		}
		write("first")
		run("environment create --name env --version 3 --poolsize 1 --image " + runtimeImage)
		run("function create --name till --env env --code code")
		run("route create --name till --function till --url /shop/till")
		awaitCode("shop/till", "shop/till", "first")
		run("function test --name till --subpath /a --query b=c", `"Code":"first"`)
		run("function pods --name till", "poolmgr-env")
		run("environment pods --name env", "poolmgr-env")
		run("function log --name till", "loaded shop/till")
		run("timetrigger create --name yearly --function till --cron @yearly")

		write(largeCode)
		run("function update --name till --code code")
		run("route update --name till --url /shop/moved")
		awaitCode("shop/moved", "shop/till", largeCode)
		id := regexp.MustCompile(`ID: (\S+)`).FindStringSubmatch(run("archive upload --name code", "ID: "))[1]
		run("archive list", id)
		run("archive get-url --id "+id, "http://storagesvc.fission/v1/archive?id=")
		run("archive download --id " + id + " --output copy")
		testutil.Check(t, unless(string(testutil.Must(os.ReadFile(filepath.Join(dir, "copy")))(t)) == largeCode, "the download differs"))
		for token, status := range map[string]int{"": 401, token: 401, w.token(t, other.name, "fission-caller", nswatch.CustomerAudience): 403} {
			for _, url := range []string{routerURL + "/_nswatch/shop/v1/archive", "http://storagesvc.fission/customers/shop/v1/archive", routerURL + "/_nswatch/shop/fission-function/shop/till"} {
				testutil.Check(t, sendBy(other.Client, http.MethodGet, url, tokenHeader, token).want(status))
			}
		}
		own := w.token(t, tenant, "fission-caller", nswatch.CustomerAudience)
		testutil.Check(t, sendBy(client, http.MethodGet, routerURL+"/_nswatch/shop/fission-function/"+other.hello, tokenHeader, own).want(http.StatusNotFound))
		run("archive delete --id " + id)
		testutil.Check(t, unless(!strings.Contains(run("archive list"), id), "the archive is still listed"))

		write(largeCode + "declared")
		run("spec init")
		run("function create --spec --name declared --env env --code code")
		run("route create --spec --name declared --function declared --url /shop/declared")
		run("spec apply", "uploading archive", "1 function created")
		awaitCode("shop/declared", "shop/declared", largeCode+"declared")
		run("spec destroy")

		w.setPlan(t, tenant, "frugal")
		_, err := fission("archive", "upload", "--name", filepath.Join(dir, "code"))
		testutil.Check(t, unless(err != nil && strings.Contains(err.Error(), "its plan's storage"), "an upload past the limit gets %v", err))
		run("route delete --name till")
		run("function delete --name till")
		run("environment delete --name env")
	})
	t.Run("TokenOpensNoOtherTenant", func(t *testing.T) { testutil.Check(t, other.call(other.hello, token).want(http.StatusForbidden)) })
	t.Run("CannotChangeWhatIsOurs", func(t *testing.T) {
		for _, command := range []string{
			"label --overwrite namespace shop " + planLabel + "=large",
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
