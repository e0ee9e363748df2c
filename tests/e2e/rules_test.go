//go:build linux

package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const toHello = "functionref: {type: name, name: hello}"

// ruleBreakers are objects that the chart's policies refuse in a tenant other than "victim".
var ruleBreakers = []struct{ resource, name, body string }{
	{"httptriggers", "foreign-route", `spec: {relativeurl: /victim/stolen, methods: [GET], ` + toHello + `}`},
	{"httptriggers", "foreign-annotation", `spec: {relativeurl: /$NS/annotated, methods: [GET], ` + toHello + `,
  createingress: true, ingressconfig: {annotations: {example.com/snippet: text}}}`},
	{"httptriggers", "foreign-certificate", `spec: {relativeurl: /$NS/secure, methods: [GET], ` + toHello + `,
  createingress: true, ingressconfig: {host: example.com, tls: victim.certificate}}`},
	{"messagequeuetriggers", "foreign-topic", `spec: {mqtkind: keda, messageQueueType: kafka, topic: victim.orders, ` + toHello + `}`},
	{"timetriggers", "foreign-subpath", `spec: {cron: "@every 1s", method: GET, subpath: /../../victim/hello, ` + toHello + `}`},
}

// rulesAtAnyTime makes forbidden objects while a tenant has no label. It first
// shows that they work unless the rules are enforced, so that their end means something.
func (w *world) rulesAtAnyTime(t *testing.T) {
	w.installForStrangers(t, "--set", "betweenTenants.enforce=false,callers.mode=anyone")
	const tenant = "breaker"
	w.namespaces(t, nil, tenant)
	w.tenants(t, "victim")
	testutil.Check(t, errors.Join(w.createHello("victim"), w.createHello(tenant)))
	for _, object := range ruleBreakers {
		testutil.Check(t, w.create(tenant, object.resource, object.name, object.body))
	}
	// From v1.24 Fission's own webhook refuses this one.
	borrowing := w.createFunction(tenant, "foreign-package", "newdeploy",
		"environment: {namespace: $NS, name: env}, package: {packageref: {namespace: victim, name: code}}")
	if borrowing != nil {
		testutil.Check(t, unless(strings.Contains(borrowing.Error(), "admission webhook"), "%w", borrowing))
	}
	redirect := base64.StdEncoding.EncodeToString([]byte("redirect /fission-function/victim/hello"))
	testutil.Check(t, errors.Join(
		w.create(tenant, "packages", "redirect", `
spec: {environment: {namespace: $NS, name: env}, deployment: {type: literal, literal: `+redirect+`}}
status: {buildstatus: none}`),
		w.createFunction(tenant, "redirect", "poolmgr", strings.Replace(fromCode, "name: code", "name: redirect", 1)),
		w.create(tenant, "timetriggers", "redirect", `spec: {cron: "@every 1s", method: GET, functionref: {type: name, name: redirect}}`),
		w.Label(t.Context(), tenant)))
	victim, breaker := w.customer(t, "victim"), w.customer(t, tenant)

	// effects returns, for each object, whether it is in effect.
	effects := func(t *testing.T) map[string]bool {
		workloads, ingresses := testutil.Must(w.workloads(tenant))(t), w.ingressesOf(t, tenant)
		all := map[string]bool{
			"foreign-route":       victim.call("victim/stolen", breaker.token).status != http.StatusNotFound,
			"foreign-annotation":  slices.Contains(ingresses, "foreign-annotation"),
			"foreign-certificate": slices.Contains(ingresses, "foreign-certificate"),
			"foreign-topic":       slices.Contains(workloads, "deployments/foreign-topic"),
		}
		if borrowing == nil {
			all["foreign-package"] = slices.ContainsFunc(workloads, func(name string) bool { return strings.Contains(name, "foreign-package") })
		}
		return all
	}
	awaitEffects := func(t *testing.T, want bool) {
		patiently(t, fmt.Sprint("each object's effect to be ", want), func() error {
			all := effects(t)
			return unless(!slices.Contains(slices.Collect(maps.Values(all)), !want), "they are %v", all)
		})
	}
	requireReported := func(t *testing.T) {
		result := w.Nswatch("doctor")
		testutil.Check(t, result.Want(1, append(slices.Collect(maps.Keys(effects(t))), "foreign-subpath")...))
	}
	requireNotServed := func(t *testing.T) {
		awaitEffects(t, false)
		patiently(t, "the victim to hear no timer while the redirect is called twice", func() error {
			before, redirects := w.heard(t, victim.name, "timer"), w.heardBy(t, tenant, "redirect", "timer")
			patiently(t, "the redirect", func() error {
				return unless(w.heardBy(t, tenant, "redirect", "timer") >= redirects+2, "its timer does not fire")
			})
			return unless(w.heard(t, victim.name, "timer") == before, "it has heard %v", victim.state().Heard)
		})
		testutil.Check(t, breaker.callOwn("").from(breaker.hello))
		requireReported(t)
	}

	t.Run("ReportedButServedUnlessEnforced", func(t *testing.T) {
		awaitEffects(t, true)
		patiently(t, "the subpath and the redirect to reach the victim", func() error {
			// From v1.27 the router no longer resolves a .. in a path.
			return unless((given.minor >= 27 || w.heard(t, victim.name, "timer/foreign-subpath") > 0) && w.heard(t, victim.name, "timer/redirect") > 0,
				"it has heard %v", victim.state().Heard)
		})
		requireReported(t)
		log := w.logOf(t, w.role(t, "router"))
		testutil.Check(t, unless(strings.Contains(log, "foreign-route"), "the router's log does not name the route"))
	})
	t.Run("EnforcedWithNoRestart", func(t *testing.T) {
		defer w.withNoRestart(t)()
		w.installForStrangers(t)
		requireNotServed(t)
	})
	t.Run("RefusedInATenant", func(t *testing.T) {
		for _, object := range ruleBreakers {
			testutil.Check(t, forbidden(w.create(tenant, object.resource, "another", object.body)))
		}
	})
	t.Run("NeverServedAfterRelabelling", func(t *testing.T) {
		testutil.Check(t, w.Unlabel(t.Context(), tenant))
		awaitNotFound(t, breaker.hello)
		patiently(t, "the pods to go", func() error { return w.hasOnly(tenant) })
		eventually(t, "the policy to let go", func() error {
			return w.create(tenant, "httptriggers", "later", `spec: {relativeurl: /victim/later, methods: [GET], `+toHello+`}`)
		})
		stop := traffic(t, "victim/later", "victim/stolen")
		testutil.Check(t, w.Label(t.Context(), tenant))
		breaker = w.customer(t, tenant)
		requireNotServed(t)
		all := stop()
		testutil.Check(t, unless(all.made > 0 && all.notFound == all.made, "only %d of %d calls got 404", all.notFound, all.made))
	})
}

// ingressesOf names the triggers of a tenant that have an Ingress.
func (w *world) ingressesOf(t *testing.T, tenant string) (triggers []string) {
	selector := metav1.ListOptions{LabelSelector: "triggerNamespace=" + tenant}
	for _, ingress := range testutil.Must(w.Client.NetworkingV1().Ingresses(cluster.FissionNamespace).List(t.Context(), selector))(t).Items {
		triggers = append(triggers, ingress.Labels["triggerName"])
	}
	return triggers
}

func (w *world) ingresses(t *testing.T) {
	const stays, goes = "web-stays", "web-goes"
	awaitIngresses := func(tenant string, want ...string) {
		eventually(t, "the Ingresses of "+tenant, func() error {
			have := w.ingressesOf(t, tenant)
			return unless(slices.Equal(have, want), "it has %q, want %q", have, want)
		})
	}
	w.tenants(t, stays, goes)
	for _, tenant := range []string{stays, goes} {
		testutil.Check(t, w.create(tenant, "httptriggers", "web", `spec: {relativeurl: /$NS/web, methods: [GET], `+toHello+`,
  createingress: true, ingressconfig: {host: $NS.example.com, tls: $NS.certificate}}`))
		awaitIngresses(tenant, "web")
	}
	testutil.Check(t, w.Dynamic.Resource(cluster.FissionResource("httptriggers")).Namespace(goes).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	awaitIngresses(goes)
	spec := testutil.Must(w.Client.NetworkingV1().Ingresses(cluster.FissionNamespace).Get(t.Context(), "web."+stays, metav1.GetOptions{}))(t).Spec
	testutil.Check(t, unless(spec.Rules[0].HTTP.Paths[0].Path == "/"+stays+"/web" && spec.TLS[0].SecretName == stays+".certificate", "the other's is %+v", spec))
}
