package cluster_test

import (
	"net/http"
	"strings"
	"testing"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

func TestOnlyATenantsCustomerReachesItsArchivesThroughTheRouter(t *testing.T) {
	useChart(t, defaultValues)
	startProvisioner(t)
	router, storage := startRole(t, nswatch.RoleRouter), startRole(t, nswatch.RoleStoragesvc, func(_ *testing.T, o *nswatch.Options) { o.WaitForRole = "" })
	tenant, other := newTenant(t), newTenant(t)
	own, others, partner := account{tenant, "fission-caller"}, account{other, "fission-caller"}, newCaller(t, tenant)
	for _, a := range []account{own, others} {
		a.can(t, a.namespace, "invoke functions.fission.io")
	}
	router.heard.is(t, tenant, "added")
	storage.heard.is(t, tenant, "added")
	ask := func(method, token string) nswatch.ArchiveVerdict {
		request := nswatch.ArchiveRequest{Method: method, URI: "/customers/" + tenant + "/v1/archive", Peer: "127.0.0.1", Token: token}
		return testutil.Must(storage.NamespaceManager.(nswatch.ArchiveJudge).AdmitArchiveRequest(t.Context(), nswatch.ArchiveHost{}, request))(t)
	}
	for name, c := range map[string]struct {
		token  string
		status int
	}{
		"its customer":                  {own.token(t, nswatch.CustomerAudience), 0},
		"no token":                      {"", http.StatusUnauthorized},
		"a token that it gave a caller": {own.token(t, "nswatch"), http.StatusUnauthorized},
		"a token for the API server":    {own.token(t), http.StatusUnauthorized},
		"another tenant's customer":     {others.token(t, nswatch.CustomerAudience), http.StatusForbidden},
		"an account that may invoke":    {partner.token(t, nswatch.CustomerAudience), http.StatusForbidden},
	} {
		atRouter := testutil.Must(router.NamespaceManager.(nswatch.CustomerAdmitter).AdmitCustomer(t.Context(), tenant, c.token))(t)
		if got := ask(http.MethodPost, c.token); atRouter.Status != c.status || got.Status != c.status || strings.HasPrefix(got.Caller, tenant+"/") != (c.status == 0) {
			t.Errorf("%s gets %+v and %+v, want %d", name, atRouter, got, c.status)
		}
	}
	setLabel(t, tenant, nswatch.SuspendedLabelKey, "true")
	storage.heard.is(t, tenant, "added", "resynced")
	token := own.token(t, nswatch.CustomerAudience)
	if upload, download := ask(http.MethodPost, token), ask(http.MethodGet, token); upload.Status != http.StatusForbidden || download.Status != 0 {
		t.Errorf("a suspended tenant's upload gets %+v, and its list %+v", upload, download)
	}
}
