//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func init() { addStep(withDefaults, "GrantedHosts", (*world).grantedHosts) }

func callHost(t *testing.T, host, path string) response {
	request := testutil.Must(http.NewRequest(http.MethodGet, routerURL+path, nil))(t)
	request.Host = host
	return do(client, request)
}

func (w *world) grantedHosts(t *testing.T) {
	// The rival's name is the earlier, and so is its namespace.
	const rival, owner = "hosts-a", "hosts-b"
	w.tenants(t, rival, owner)
	grant := func(tenant, hosts string) {
		w.kubectlIn(t, tenant, "", "annotate", "--overwrite", "namespace", tenant, "nswatch.fission.io/hosts="+hosts)
	}
	awaitOwner := func(t *testing.T, host, path string) {
		t.Helper()
		eventually(t, "the owner's answer at "+host+path, func() error { return callHost(t, host, path).from(owner + "/hello") })
	}
	everyPath := "prefix: /"
	if given.minor >= 25 { // It refuses that prefix.
		everyPath = `relativeurl: "/{path:.*}"`
	}
	testutil.Check(t, errors.Join(w.createHello(rival), w.createHello(owner)))
	awaitServed(t, rival+"/hello")
	grant(owner, "Shop.test, *.shops.test")
	for _, mode := range []string{"owned", "prefix", "any", "host"} {
		t.Run(mode, func(t *testing.T) {
			w.installChart(t, cluster.Chart(), "--set", "betweenTenants.routes.hostSuffix=.fn.test,betweenTenants.routes.mode="+mode)
			testutil.Check(t, w.WaitForPolicies(t.Context()))
			defer w.kubectlIn(t, owner, "", "delete", "httptrigger/all", "httptrigger/below")
			testutil.Check(t, errors.Join(w.createRoute(owner, "below", "host: a.shops.test, relativeurl: /cart"),
				w.createRoute(owner, "all", everyPath+", host: shop.test, createingress: true, ingressconfig: {host: shop.test, path: /}")))
			awaitOwner(t, "shop.test", "/")
			awaitOwner(t, "shop.test", "/"+rival+"/hello")
			awaitOwner(t, "a.shops.test", "/cart")
			patiently(t, "its Ingress", func() error { return unless(len(w.ingressesOf(t, owner)) == 1, "there is none") })
			testutil.Check(t, callHost(t, "A.shops.test:80", "/"+rival+"/hello").want(http.StatusNotFound))
			if mode != "host" {
				awaitServed(t, rival+"/hello")
			}
		})
	}
	t.Run("TheOlderGrantHoldsAcrossARestart", func(t *testing.T) {
		w.installChart(t, cluster.Chart())
		testutil.Check(t, errors.Join(w.WaitForPolicies(t.Context()), w.createRoute(owner, "all", everyPath+", host: shop.test")))
		grant(rival, "shop.test")
		testutil.Check(t, w.createRoute(rival, "all", "host: shop.test, relativeurl: /login"))
		w.awaitRouteWarning(t, rival, "all", "RouteRefused")
		w.awaitFinding(t, "host-granted-twice", "shop.test", "older grant of "+owner)
		w.stop(t, "router")()
		w.awaitRoles(t)
		awaitOwner(t, "shop.test", "/login")
		grant(owner, "")
		eventually(t, "the other grant to hold", func() error { return callHost(t, "shop.test", "/login").from(rival + "/hello") })
	})
}
