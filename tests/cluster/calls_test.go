package cluster_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// setSettings replaces whole keys of the chart's settings until the test ends, which is quicker than Helm.
func setSettings(t *testing.T, changes string) {
	t.Helper()
	configMap, err := plane.Client.CoreV1().ConfigMaps(fissionNS).Get(t.Context(), "nswatch", metav1.GetOptions{})
	testutil.Check(t, err)
	settings := *parse[map[string]any](t, configMap.Data["settings.json"])
	for key, value := range *parse[map[string]any](t, changes) {
		settings[key] = value
	}
	text, err := json.Marshal(settings)
	testutil.Check(t, err)
	writeChartData(t, "settings.json", string(text))
}

// admit makes a call that ends at once with 200, and gives the status that the caller would get.
func (r runningRole) admit(t *testing.T, call nswatch.Call) nswatch.Verdict {
	t.Helper()
	admitter := r.NamespaceManager.(nswatch.CallAdmitter)
	verdict, err := admitter.AdmitCall(t.Context(), call)
	testutil.Check(t, err)
	if verdict.Status == 0 {
		verdict.Status = http.StatusOK
		testutil.Check(t, admitter.FinishCall(verdict.ID, nswatch.CallResult{Status: verdict.Status, BytesIn: 3, BytesOut: 5}))
	}
	return verdict
}

// answers waits until a call gets this status.
func (r runningRole) answers(t *testing.T, call nswatch.Call, status int) (verdict nswatch.Verdict) {
	t.Helper()
	testutil.Eventually(t, func() error {
		if verdict = r.admit(t, call); verdict.Status != status {
			return fmt.Errorf("want %d for %s/%s, got %+v", status, call.Tenant, call.Function, verdict)
		}
		return nil
	})
	return verdict
}

// newCaller makes an account in a tenant that may invoke its function "f" alone.
func newCaller(t *testing.T, tenant string) account {
	t.Helper()
	caller := account{tenant, "alice"}
	testutil.Check(t, errOf(plane.Token(t.Context(), tenant, caller.name)))
	role := &rbacv1.Role{ObjectMeta: named("invoke-f"), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"fission.io"}, Resources: []string{"functions"}, ResourceNames: []string{"f"}, Verbs: []string{"invoke"}},
	}}
	testutil.Check(t, errOf(plane.Client.RbacV1().Roles(tenant).Create(t.Context(), role, metav1.CreateOptions{})))
	bind(t, tenant, caller.binding(role.Name, "Role", role.Name))
	return caller
}

func (a account) token(t *testing.T, audiences ...string) string {
	t.Helper()
	token, err := requestToken(t, plane.Client, a, 3600, audiences...)
	testutil.Check(t, err)
	return token
}

func TestRouterAdmitsOnlyCallersWithATokenAndTheRight(t *testing.T) {
	useChart(t, strangersValues(t))
	setSettings(t, "callers: {mode: authenticated, cacheSeconds: 1}")
	tenant, other := newTenant(t), newTenant(t)
	caller := newCaller(t, tenant)
	var isDown atomic.Bool
	p := newProxy(t, func(r request) int {
		if isDown.Load() && strings.HasSuffix(r.resource, "reviews") {
			return http.StatusInternalServerError
		}
		return 0
	})
	router, token := startRole(t, nswatch.RoleRouter, p.carries), caller.token(t, "nswatch")

	allowed := nswatch.Call{Tenant: tenant, Function: "f", Token: token}
	if got, want := router.answers(t, allowed, 200).Caller, "system:serviceaccount:"+tenant+":alice"; got != want {
		t.Errorf("the caller is %q, want %q", got, want)
	}
	for call, want := range map[nswatch.Call]int{
		{Tenant: tenant, Function: "f"}:                                  401,
		{Tenant: tenant, Function: "f", Token: token[:len(token)-4]}:     401,
		{Tenant: tenant, Function: "f", Token: caller.token(t)}:          401,
		{Tenant: tenant, Function: "f", Token: caller.token(t, "other")}: 401,
		{Tenant: tenant, Function: "g", Token: token}:                    403,
		{Tenant: other, Function: "f", Token: token}:                     403,
		{Tenant: "kube-system", Function: "f", Token: token}:             404,
		{Tenant: other, Function: "f", Token: token, Public: true}:       200,
	} {
		if got := router.admit(t, call); got.Status != want || got.Caller != "" {
			t.Errorf("%s/%s with a token of %d bytes: want %d and no caller, got %+v", call.Tenant, call.Function, len(call.Token), want, got)
		}
	}

	timer := startRole(t, nswatch.RoleTimer).NamespaceManager.(nswatch.TriggerCallPreparer)
	prepared, err := timer.PrepareTriggerCall(t.Context(), "/fission-function/"+other+"/f")
	testutil.Check(t, err)
	router.answers(t, nswatch.Call{Tenant: other, Function: "f", Token: prepared.Token}, 200)
	if _, err := timer.PrepareTriggerCall(t.Context(), "/fission-function/a/f/../../b/f"); prepared.FollowsRedirects || !errors.Is(err, nswatch.ErrRefused) {
		t.Errorf("a trigger may leave its function: redirects %v, dot segments %v", prepared.FollowsRedirects, err)
	}

	isDown.Store(true)
	router.answers(t, allowed, 503)
	isDown.Store(false)
	router.answers(t, allowed, 200)
	testutil.Check(t, plane.Client.RbacV1().RoleBindings(tenant).Delete(t.Context(), "invoke-f", metav1.DeleteOptions{}))
	router.answers(t, allowed, 403)
	testutil.Check(t, plane.Client.CoreV1().ServiceAccounts(tenant).Delete(t.Context(), caller.name, metav1.DeleteOptions{}))
	router.answers(t, allowed, 401)
	if strings.Contains(router.log.String(), token) {
		t.Error("the token is in the router's log")
	}
}

func TestWrongTokensCostFewReviewsAndLockNobodyOut(t *testing.T) {
	useChart(t, strangersValues(t))
	tenant, p := newTenant(t), newProxy(t, nil)
	caller, router, started := newCaller(t, tenant), startRole(t, nswatch.RoleRouter, p.carries), time.Now()
	good := nswatch.Call{Tenant: tenant, Function: "f", Token: caller.token(t, "nswatch")}
	router.answers(t, good, 200)

	const rounds = 10
	for round := range rounds {
		for number := range 100 {
			// Only the signature is wrong.
			wrong := good
			wrong.Token = fmt.Sprintf("%s%07dA", good.Token[:len(good.Token)-8], round*100+number)
			if got := router.admit(t, wrong); got.Status != 401 {
				t.Fatalf("a wrong token got %+v", got)
			}
		}
		fresh := good
		fresh.Token = caller.token(t, "nswatch")
		if known, first := router.admit(t, good), router.admit(t, fresh); known.Status != 200 || first.Status != 200 {
			t.Fatalf("a known token got %+v, and a new one %+v", known, first)
		}
	}
	reviews := len(p.requests(func(r request) bool { return r.resource == "tokenreviews" }))
	if budget := 20 + 11*time.Since(started).Seconds() + rounds + 1; float64(reviews) > budget {
		t.Errorf("%d reviews, over the budget of %.0f", reviews, budget)
	}
}

func TestRouterThatCannotReadTheChartRefusesOnlyIfItTurnsSomethingOn(t *testing.T) {
	for _, c := range []struct {
		values string
		status int
	}{{strangersValues(t), 503}, {defaultValues, 503}, {"{betweenTenants: {enforce: false}, archives: {isolate: false}}", 200}} {
		t.Run(fmt.Sprint(c.status), func(t *testing.T) {
			useChart(t, c.values)
			writeChartData(t, "settings.json", "{")
			router := startRole(t, nswatch.RoleRouter, func(_ *testing.T, options *nswatch.Options) {
				options.StaticNamespaces = []string{"default"}
			})
			router.answers(t, nswatch.Call{Tenant: "default", Function: "f"}, c.status)
		})
	}
}
