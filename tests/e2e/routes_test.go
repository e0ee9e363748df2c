//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func init() {
	addStep(withDefaults, "RouteOwners", (*world).routeOwners)
	addStep(withDefaults, "OddRoutes", (*world).oddRoutes)
	addStep(withDefaults, "DirectCalls", (*world).directCalls)
}

func (w *world) createRoute(namespace, name, fields string) error {
	// From v1.25 the schema wants this field even beside a prefix.
	if !strings.Contains(fields, "relativeurl") {
		fields += `, relativeurl: ""`
	}
	if !strings.Contains(fields, "functionref") {
		fields += ", " + toHello
	}
	return w.create(namespace, "httptriggers", name, "spec: {methods: [GET], "+fields+"}")
}

func (w *world) awaitRouteWarning(t *testing.T, namespace, trigger, reason string) {
	t.Helper()
	patiently(t, "the Event "+reason+" on "+trigger, func() error {
		events, err := w.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.name=" + trigger})
		return errors.Join(err, unless(len(events.Items) > 0, "there is none"))
	})
}

func awaitAnswer(t *testing.T, path, tenant string) {
	t.Helper()
	eventually(t, tenant+"'s answer at "+path, func() error { return call(path).from(tenant + "/hello") })
}

func (w *world) routeOwners(t *testing.T) {
	const owner, rival, later = "route-owner", "route-rival", "route-later"
	triggers := w.Dynamic.Resource(cluster.FissionResource("httptriggers"))
	w.tenants(t, owner, rival)
	w.useStaticNamespace(t)
	testutil.Check(t, errors.Join(w.createHello(rival), w.createRoute(rival, "older", "relativeurl: /rivals"), w.createHello(owner),
		w.createRoute(staticNamespace, "page", "relativeurl: /operators"),
		w.createRoute(owner, "shop", "prefix: /shop, createingress: true, ingressconfig: {host: shop.test, path: /}"),
		w.createRoute(owner, "early", "relativeurl: /"+later+"/x")))
	served := map[string]string{"shop/cart": owner, later + "/x": owner, "operators": staticNamespace, owner + "/hello": owner}
	for path, tenant := range served {
		awaitAnswer(t, path, tenant)
	}
	requireOwners := func(t *testing.T) {
		for path, tenant := range served {
			awaitAnswer(t, path, tenant)
			for range 10 {
				testutil.Check(t, call(path).from(tenant+"/hello"))
			}
		}
		testutil.Check(t, errors.Join(call(owner+"/new").want(http.StatusNotFound), call("router-healthz").from("")))
	}

	t.Run("LoserIsToldAndGetsNoCall", func(t *testing.T) {
		w.tenants(t, later)
		for name, fields := range map[string]string{
			"static": "relativeurl: /operators", "abroad": "relativeurl: /" + owner + "/new", "variable": `relativeurl: "/{any:.*}"`,
			"hosted": "host: router.fission, relativeurl: /shop/cart", "domain": "host: shop.test, relativeurl: /login",
		} {
			testutil.Check(t, w.createRoute(rival, name, fields))
			w.awaitRouteWarning(t, rival, name, "RouteRefused")
		}
		testutil.Check(t, w.createRoute(rival, "web", "relativeurl: /rivals/web, createingress: true, ingressconfig: {host: shop.test, path: /rivals}"))
		w.awaitRouteWarning(t, rival, "web", "IngressRefused")
		awaitAnswer(t, "rivals/web", rival)
		testutil.Check(t, unless(len(w.ingressesOf(t, rival)) == 0, "the rival has an Ingress"))
		requireOwners(t)
		w.awaitFinding(t, "refused-route", "hosted", owner+"/shop")
		for _, name := range []string{"hosted", "web"} {
			testutil.Check(t, triggers.Namespace(rival).Delete(t.Context(), name, metav1.DeleteOptions{}))
		}
	})
	t.Run("OwnersOutlastTheRouterAndAnIngressNotItsTenant", func(t *testing.T) {
		const leaver = "route-leaver"
		w.tenants(t, leaver)
		testutil.Check(t, w.createRoute(leaver, "web", "relativeurl: /$NS, createingress: true"))
		patiently(t, "its Ingress", func() error { return unless(len(w.ingressesOf(t, leaver)) == 1, "there is none") })
		start := w.stop(t, "router")
		testutil.Must(triggers.Namespace(rival).Patch(t.Context(), "older", types.MergePatchType, []byte(`{"spec": {"relativeurl": "/shop/cart"}}`), metav1.PatchOptions{}))(t)
		testutil.Check(t, w.Terminate(t.Context(), leaver))
		w.awaitFinding(t, "orphan-ingress", "web."+leaver)
		start()
		w.awaitRoles(t)
		w.awaitRouteWarning(t, rival, "older", "RouteRefused")
		requireOwners(t)
		patiently(t, "the orphan to go", func() error { return unless(len(w.ingressesOf(t, leaver)) == 0, "it is still there") })
	})
	t.Run("LoserFollowsTheOwner", func(t *testing.T) {
		testutil.Check(t, triggers.Namespace(owner).Delete(t.Context(), "shop", metav1.DeleteOptions{}))
		awaitAnswer(t, "shop/cart", rival)
	})
	t.Run("ForeignSliceDrawsNoCall", func(t *testing.T) { w.foreignSlice(t, owner, rival) })
	t.Run("SuspensionClosesOpenCalls", func(t *testing.T) {
		answer := meanwhile(func() response { return call(rival + "/hello?sleep=50s") })
		eventually(t, "the call to arrive", func() error {
			return unless(slices.ContainsFunc(w.states(t, rival, "hello"), func(r response) bool { return r.Sleeping > 0 }), "it has not")
		})
		w.setLabel(t, rival, suspendedLabel, "true")
		r := answer()
		// The function's pod may end before the router has closed the connection.
		testutil.Check(t, unless(r.err != nil || r.status >= http.StatusInternalServerError, "the connection stayed open for the answer %d %q", r.status, r.body))
	})
}

// foreignSlice makes what a rival's Service would bring about, if it had the labels of the owner's function.
func (w *world) foreignSlice(t *testing.T, owner, rival string) {
	if given.minor < 26 {
		t.Skip("the router reads EndpointSlices from v1.26")
	}
	pod := testutil.Must(w.Client.CoreV1().Pods(rival).Get(t.Context(), awaitServed(t, rival+"/hello").Pod, metav1.GetOptions{}))(t)
	port := int32(8888)
	testutil.Must(w.Client.DiscoveryV1().EndpointSlices(rival).Create(t.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: "foreign", Labels: map[string]string{"fission.io/managed-by": "fission", "functionNamespace": owner, "functionName": "hello"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Port: &port}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{pod.Status.PodIP}, TargetRef: &corev1.ObjectReference{Kind: "Pod", UID: pod.UID}}},
	}, metav1.CreateOptions{}))(t)
	// Calls that overlap are spread over all endpoints.
	forEach(t, numbered("call", 24), func(string) error { return call(owner + "/hello?sleep=300ms").from(owner + "/hello") })
}

func (w *world) oddRoutes(t *testing.T) {
	const tenant = "odd-routes"
	defer undisturbed(t, w.bystander(t)+"/hello")()
	w.servedTenant(t, tenant)
	weights := func(weights string) string {
		return "relativeurl: /$NS/weights, functionref: {type: function-weights, name: hello, functionweights: {" + weights + "}}"
	}
	odd := map[string]string{
		"quoted":   `relativeurl: '/$NS/{a:\Q}/{b:\Q\E}'`,
		"escaping": `relativeurl: '/$NS/{a:[(]b)|(?:.*}'`,
		"costly":   `relativeurl: '/$NS/{a:` + strings.Repeat(".{1000}", 100) + `}'`,
		"empty":    weights(""),
		"negative": weights("hello: -5"),
		"huge":     weights("hello: 1"),
	}
	if given.minor < 27 {
		odd["group"] = `relativeurl: '/$NS/{a:(b)}'`
	}
	for name, fields := range odd {
		// Fission's webhook refuses some in some releases.
		if err := w.createRoute(tenant, name, fields); err != nil {
			testutil.Check(t, unless(strings.Contains(err.Error(), "admission webhook"), "%w", err))
			t.Logf("%s is not admitted: %v", name, err)
			delete(odd, name)
		}
	}
	// As raw JSON, since our YAML would round it.
	testutil.Must(w.Dynamic.Resource(cluster.FissionResource("httptriggers")).Namespace(tenant).Patch(t.Context(), "huge", types.MergePatchType,
		[]byte(`{"spec": {"functionref": {"functionweights": {"hello": 9223372036854775807}}}}`), metav1.PatchOptions{}))(t)
	testutil.Check(t, w.createRoute(tenant, "missing", "relativeurl: /$NS/missing, functionref: {type: name, name: missing}"))

	t.Run("FourWeightsEndTheSearch", func(t *testing.T) {
		for _, name := range []string{"b", "c", "d"} {
			testutil.Check(t, w.createFunction(tenant, name, "poolmgr", fromCode))
			awaitServed(t, tenant+"/"+name)
		}
		testutil.Check(t, w.createRoute(tenant, "four", strings.Replace(weights("hello: 25, b: 25, c: 25, d: 25"), "/weights", "/four", 1)))
		answered := map[string]bool{}
		eventually(t, "each function to answer", func() error {
			r := call(tenant + "/four")
			testutil.Check(t, r.err)
			if r.status == http.StatusOK {
				answered[r.Function] = true
			}
			return unless(len(answered) == 4, "only %v have", slices.Collect(maps.Keys(answered)))
		})
	})
	t.Run("EachIsSkippedAndReported", func(t *testing.T) {
		for name := range odd {
			w.awaitRouteWarning(t, tenant, name, "InvalidRoute")
		}
		w.awaitRouteWarning(t, tenant, "missing", "FunctionNotFound")
		testutil.Check(t, errors.Join(call(tenant+"/weights").want(http.StatusNotFound), call("nobody/there").want(http.StatusNotFound)))
	})
}

func (w *world) directCalls(t *testing.T) {
	const own, other = "direct-own", "direct-other"
	address, port := routerURL, 8888
	if given.minor >= 23 {
		w.installFission(t, release{bundle: given.bundle, values: "internalAuth.enabled=false"})
		address, port = "http://router-internal.fission:8889", 8889
	}
	w.useStaticNamespace(t)
	w.tenants(t, own, other)
	testutil.Check(t, errors.Join(w.createHello(own), w.createHello(other), w.createTimeTrigger(own), w.createTimeTrigger(staticNamespace)))
	pods := map[string]*http.Client{"the node": client}
	for _, namespace := range []string{own, other, staticNamespace} {
		pods[namespace] = w.inside(t, namespace, awaitServed(t, namespace+"/hello").Pod).Client
	}
	paths := map[string]string{own: "/fission-function/" + own + "/hello", staticNamespace: "/fission-function/hello"}

	t.Run("OnlyFromItsOwnNamespace", func(t *testing.T) {
		// A call through a NodePort has the node's address.
		for from, pod := range pods {
			for to, path := range paths {
				r := sendBy(pod, http.MethodGet, address+path, "X-Forwarded-For", "127.0.0.1")
				err := r.saying(http.StatusForbidden, "call one of its routes")
				if from == to {
					err = r.from(to + "/hello")
				}
				if err != nil {
					t.Errorf("from %s to %s: %v", from, to, err)
				}
			}
		}
	})
	t.Run("TimersFire", func(t *testing.T) {
		for namespace := range paths {
			patiently(t, "the timer of "+namespace, func() error { return unless(w.heard(t, namespace, "timer") > 0, "it has not fired") })
		}
	})
	t.Run("FunctionInDefaultTakesNoTenantsCalls", func(t *testing.T) {
		// Each change brings a new table, whose order would be left to chance.
		for _, name := range append([]string{own}, numbered("more", 5)...) {
			testutil.Check(t, w.createFunction(staticNamespace, name, "poolmgr", fromCode))
			eventually(t, "the next table", func() error {
				return send(http.MethodDelete, routerURL+"/"+staticNamespace+"/"+name).want(http.StatusMethodNotAllowed)
			})
			testutil.Check(t, sendBy(pods[own], http.MethodGet, address+paths[own]).from(own+"/hello"))
		}
	})
	t.Run("PortForward", func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		const local = 18888
		forwarding := meanwhile(func() error {
			_, err := w.Kubectl(ctx, "", "port-forward", "--namespace", cluster.FissionNamespace, w.role(t, "router").Name, fmt.Sprint(local, ":", port))
			return err
		})
		defer func() { stop(); _ = forwarding() }()
		patiently(t, "an administrator's call", func() error { return get(fmt.Sprint("http://127.0.0.1:", local, paths[own])).from(own + "/hello") })
		if given.minor == 22 {
			output := testutil.Must(w.command(t, t.TempDir(), w.Kubeconfig, "FISSION_NAMESPACE=fission")("fn", "test", "--namespace", own, "--name", "hello"))(t)
			testutil.Check(t, unless(strings.Contains(output, codeOf(own)), "fn test printed %q", output))
		}
	})
}
