//go:build linux

package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/e2e/load"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

// tokenStart begins every token that the API server signs.
const tokenStart = "eyJhbGci"

// calledBy requires that a function saw this caller, or none, under no other spelling, and saw no token.
func calledBy(headers http.Header, caller string) error {
	var seen []string
	for name, values := range headers {
		if strings.HasPrefix(strings.ReplaceAll(strings.ToLower(name), "_", "-"), "x-fission-tenant-") {
			seen = append(seen, values...)
		}
	}
	return errors.Join(
		unless(len(headers) > 0 && strings.Join(seen, ",") == caller && headers.Get(callerHeader) == caller, "want the caller %q, got %v", caller, headers),
		unless(!strings.Contains(fmt.Sprint(headers), tokenStart), "the function got a token: %v", headers))
}

const guestObjects = `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: guest, namespace: alice},
 rules: [{apiGroups: [fission.io], resources: [functions], resourceNames: [hello], verbs: [invoke]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: guest, namespace: alice},
 roleRef: {kind: Role, name: guest}, subjects: [{kind: ServiceAccount, name: caller, namespace: bob}]}
`

// callers makes every call from the pod of bob's function.
func (w *world) callers(t *testing.T) {
	alice, bob := w.customers(t, "alice", "bob")
	testutil.Check(t, errors.Join(w.createFunction(alice.name, "cold", "poolmgr", fromCode), w.create(alice.name, "httptriggers", "open", `
metadata: {annotations: {nswatch.fission.io/public: "true"}}
spec: {relativeurl: /$NS/open, methods: [GET], `+toHello+`}`)))
	eventually(t, "the routes", func() error { return bob.call("alice/open", "").from(alice.hello) })
	forged := []string{callerHeader, "admin", "x_fission_tenant_caller", "admin", "X-Fission_Tenant-Token", alice.token, "Connection", callerHeader}

	t.Run("TokensAsClientsSendThem", func(t *testing.T) {
		protocols := "base64url.bearer.authorization.k8s.io." + base64.RawURLEncoding.EncodeToString([]byte(alice.token)) + ", chat"
		for _, headers := range [][]string{
			{"Authorization", "Bearer " + alice.token},
			{"Sec-WebSocket-Protocol", protocols, "Connection", "Upgrade", "Upgrade", "websocket", "Authorization", "Bearer its-own"},
		} {
			r := bob.call(alice.hello, "", headers...)
			testutil.Check(t, errors.Join(r.from(alice.hello), calledBy(r.Headers, userName(alice.name, "caller"))))
			left := r.Headers.Get("Sec-WebSocket-Protocol") + "|" + r.Headers.Get("Authorization")
			testutil.Check(t, unless(left == map[bool]string{true: "|", false: "chat|Bearer its-own"}[len(headers) == 2], "the function got %q", left))
		}
	})
	t.Run("RefusalStartsNoPodAndIsNoUsage", func(t *testing.T) {
		refusals := w.routerMetric(t, "nswatch_calls_refused_total", "")
		testutil.Check(t, errors.Join(
			bob.call("alice/cold", "").want(http.StatusUnauthorized),
			bob.call("alice/cold", "nonsense").want(http.StatusUnauthorized),
			bob.call("alice/cold", w.token(t, alice.name, "caller")).want(http.StatusUnauthorized),
			bob.call("alice/cold", w.token(t, alice.name, "caller", "another-service")).want(http.StatusUnauthorized),
			bob.call("alice/cold", bob.token).want(http.StatusForbidden)))
		testutil.Check(t, unless(w.routerMetric(t, "nswatch_calls_refused_total", "") >= refusals+5, "the metric does not count five refusals"))
		// Once a later call is billed, these would have been.
		testutil.Check(t, alice.callOwn("?status=418").want(http.StatusTeapot))
		uid := w.uid(t, alice.name)
		eventually(t, "the later call's record", func() error { return unless(usageOf(t, uid, "hello").Calls4xx == 1, "there is none") })
		testutil.Check(t, unless(usageOf(t, uid, "cold") == usage{}, "the refusals were billed"))
		testutil.Check(t, unless(len(w.states(t, alice.name, "cold")) == 0, "the function has a pod"))
	})
	t.Run("InternalPathIsNoWayAround", func(t *testing.T) {
		const path = "fission-function/alice/hello"
		if gone(w.Client.CoreV1().Services(cluster.FissionNamespace).Get(t.Context(), "router-internal", metav1.GetOptions{})) == nil {
			testutil.Check(t, errors.Join(bob.call(path, "").want(http.StatusUnauthorized), bob.call(path, bob.token).want(http.StatusForbidden),
				bob.call(path, alice.token).from(alice.hello)))
			return
		}
		// From v1.23 only the internal port has this path, and it wants Fission's signature too.
		testutil.Check(t, errors.Join(bob.call(path, alice.token).want(http.StatusNotFound),
			sendBy(bob.Client, http.MethodGet, "http://router-internal.fission:8889/"+path, tokenHeader, alice.token).want(http.StatusUnauthorized)))
	})
	t.Run("StaticNamespaceToo", func(t *testing.T) {
		w.useStaticNamespace(t)
		eventually(t, "401", func() error { return bob.call(staticNamespace+"/hello", "").want(http.StatusUnauthorized) })
		testutil.Check(t, bob.call(staticNamespace+"/hello", bob.token).want(http.StatusForbidden))
	})
	t.Run("FunctionLearnsTheTrueCaller", func(t *testing.T) {
		r := bob.call(bob.hello, bob.token, forged...)
		testutil.Check(t, errors.Join(r.from(bob.hello), calledBy(r.Headers, userName(bob.name, "caller"))))
	})
	t.Run("PublicTriggerHasNoCaller", func(t *testing.T) {
		r := bob.call("alice/open", "", forged...)
		testutil.Check(t, errors.Join(r.from(alice.hello), calledBy(r.Headers, ""), bob.call(alice.hello, "").want(http.StatusUnauthorized)))
	})
	t.Run("AnnotationAloneClosesAndOpensIt", func(t *testing.T) {
		testutil.Must(w.Kubectl(t.Context(), "", "annotate", "--namespace", alice.name, "httptrigger/open", "nswatch.fission.io/public-"))(t)
		eventually(t, "401", func() error { return bob.call("alice/open", "").want(http.StatusUnauthorized) })
		testutil.Must(w.Kubectl(t.Context(), "", "annotate", "--namespace", alice.name, "httptrigger/open", "nswatch.fission.io/public=true"))(t)
		eventually(t, "200", func() error { return bob.call("alice/open", "").from(alice.hello) })
	})
	t.Run("RightToOneFunctionIsGrantedAndRevoked", func(t *testing.T) {
		testutil.Check(t, w.Apply(t.Context(), guestObjects))
		eventually(t, "the grant", func() error { return bob.call(alice.hello, bob.token).from(alice.hello) })
		testutil.Check(t, bob.call("alice/cold", bob.token).want(http.StatusForbidden))
		testutil.Check(t, w.Client.RbacV1().RoleBindings(alice.name).Delete(t.Context(), "guest", metav1.DeleteOptions{}))
		eventually(t, "the verdict to expire", func() error { return bob.call(alice.hello, bob.token).want(http.StatusForbidden) })
	})
	t.Run("TriggersKeepFiring", func(t *testing.T) {
		testutil.Check(t, errors.Join(w.createTimeTrigger(alice.name), w.createWatchTrigger(alice.name, "watch", "replicationcontroller")))
		w.requireWatchFires(t, alice.name)
		for trigger, account := range map[string]string{"timer": "fission-timer", "watch": "fission-kubewatcher"} {
			var headers http.Header
			patiently(t, "the "+trigger, func() error {
				for _, r := range w.states(t, alice.name, "hello") {
					if r.Heard[trigger] > 0 {
						headers = r.Triggered[trigger]
					}
				}
				return unless(headers != nil, "the function was not called")
			})
			testutil.Check(t, calledBy(headers, userName(cluster.FissionNamespace, account)))
		}
	})
	t.Run("ManyWrongTokens", func(t *testing.T) { w.manyWrongTokens(t, alice, bob) })
	t.Run("NoReviewMeans503", func(t *testing.T) {
		bindings, ctx := w.Client.RbacV1().ClusterRoleBindings(), context.Background()
		binding := testutil.Must(bindings.Get(ctx, "nswatch-review-callers", metav1.GetOptions{}))(t)
		testutil.Check(t, bindings.Delete(ctx, binding.Name, metav1.DeleteOptions{}))
		err := poll("503", 200*time.Millisecond, 200*time.Millisecond, func() error {
			return bob.call(bob.hello, w.token(t, bob.name, "caller", audience)).want(http.StatusServiceUnavailable)
		})
		binding.ResourceVersion = ""
		testutil.Must(bindings.Create(ctx, binding, metav1.CreateOptions{FieldManager: "helm"}))(t)
		testutil.Check(t, err)
		eventually(t, "200 again", func() error { return bob.callOwn("").from(bob.hello) })
	})
	t.Run("NoLogHasAToken", func(t *testing.T) {
		for _, r := range testutil.Must(w.roles())(t) {
			testutil.Check(t, unless(!strings.Contains(w.logOf(t, r), tokenStart), "the log of %s has one", r.Name))
		}
	})
}

// manyWrongTokens lasts longer than a verdict is cached, so the known caller is reviewed again meanwhile.
func (w *world) manyWrongTokens(t *testing.T, alice, bob customer) {
	mark, began := testutil.Must(w.AuditMark())(t), time.Now()
	// Each claims to be the known caller, and only the end of its signature is wrong.
	wrong := meanwhile(func() load.Result {
		return bob.load(load.Plan{URL: routerURL + "/" + alice.hello, Token: alice.token[:len(alice.token)-8], NumberTokens: true, Workers: 16, Duration: 5 * time.Second})
	})
	known := meanwhile(func() load.Result {
		return alice.load(load.Plan{URL: routerURL + "/" + alice.hello, Token: alice.token, Workers: 1, PerSecond: 10, Duration: 5 * time.Second})
	})
	time.Sleep(2 * time.Second)
	newcomer := bob.call(bob.hello, w.token(t, bob.name, "caller", audience))
	refused := wrong()
	testutil.Check(t, errors.Join(refused.Only(http.StatusUnauthorized), known().Only(http.StatusOK), newcomer.from(bob.hello)))

	reviews := len(slices.DeleteFunc(testutil.Must(w.Requests(mark))(t), func(r node.Request) bool { return r.ObjectRef.Resource != "tokenreviews" }))
	// Ten a second, a first burst, and the right tokens' own.
	most, sent := int(10*time.Since(began).Seconds())+30, refused.Statuses[http.StatusUnauthorized]
	w.figure(t, "Wrong tokens in 5 s; TokenReviews meanwhile", "%d; %d", sent, reviews)
	testutil.Check(t, unless(sent > most && 0 < reviews && reviews <= most, "want more than %d calls, and at most as many reviews", most))
}
