package informers_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func route(path string) string {
	return `{relativeurl: "` + path + `", methods: [GET], functionref: {type: name, name: f}}`
}

// awaitServed takes the triggers that Fission would see in some namespaces.
func (r *role) awaitServed(t *testing.T, namespaces []string, want ...string) {
	t.Helper()
	slices.Sort(want)
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		var got []string
		for _, namespace := range namespaces {
			got = append(got, r.Runtime.Keys("HTTPTrigger", namespace)...)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the router serves %q, want %q", got, want)
		}
		return nil
	}))
}

func routeRecord(t *testing.T) string {
	record, _ := c.Client.CoreV1().ConfigMaps(cluster.FissionNamespace).Get(t.Context(), "nswatch-routes", metav1.GetOptions{})
	return record.Data["record"]
}

// recorded returns once a change has reached the record.
func recorded(t *testing.T, change func()) {
	t.Helper()
	before := routeRecord(t)
	change()
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		if now := routeRecord(t); now == before || now == "" {
			return fmt.Errorf("the record is still %q", now)
		}
		return nil
	}))
}

func awaitWarning(t *testing.T, namespace, trigger, reason, secret string) {
	t.Helper()
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		events, err := c.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.name=" + trigger})
		if err != nil || len(events.Items) != 1 || strings.Contains(events.Items[0].Message, secret) {
			return fmt.Errorf("want one Event %s that does not name %s, got %v: %v", reason, secret, events.Items, err)
		}
		return nil
	}))
}

func TestAServedRouteKeepsItsOwnerAcrossRouters(t *testing.T) {
	edits, owner, late := newNamespace(t, nil), newNamespace(t, nil), newNamespace(t, nil)
	all := []string{edits, owner, late}
	startExecutor(t)
	create(t, "httptriggers", late, "oldest", route("/contested"))
	create(t, "httptriggers", edits, "older", route("/mine"))
	create(t, "httptriggers", edits, "panics", route("/mine/{a:(b)}"))
	for _, tenant := range all {
		t.Cleanup(func() { testutil.Check(t, c.Unlabel(context.Background(), tenant)) })
	}
	testutil.Check(t, c.Label(t.Context(), edits))
	testutil.Check(t, c.Label(t.Context(), owner))
	var first *role
	recorded(t, func() { first = startRouter(t) })
	first.awaitServed(t, all, edits+"/older")
	awaitWarning(t, edits, "panics", "InvalidRoute", owner)
	recorded(t, func() { create(t, "httptriggers", owner, "newest", route("/contested")) })
	create(t, "httptriggers", owner, "abroad", route("/"+edits+"/x"))
	awaitWarning(t, owner, "abroad", "RouteRefused", late)
	first.awaitServed(t, all, edits+"/older", owner+"/newest")

	t.Log("While no router runs, an older trigger is edited, and a namespace with an older one is labelled.")
	first.stop()
	change(t, "httptriggers", edits, "older", `{relativeurl: /contested}`)
	testutil.Check(t, c.Label(t.Context(), late))
	second := startRouter(t)
	third := startRouter(t)
	awaitWarning(t, edits, "older", "RouteRefused", owner)
	awaitWarning(t, late, "oldest", "RouteRefused", owner)
	second.awaitServed(t, all, owner+"/newest")
	third.awaitServed(t, all, owner+"/newest")

	t.Log("A deleted record comes back, and a loser gets the route once its owner has gone.")
	testutil.Check(t, c.Client.CoreV1().ConfigMaps(cluster.FissionNamespace).Delete(t.Context(), "nswatch-routes", metav1.DeleteOptions{}))
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		_, err := c.Client.CoreV1().ConfigMaps(cluster.FissionNamespace).Get(t.Context(), "nswatch-routes", metav1.GetOptions{})
		return err
	}))
	testutil.Check(t, objectsOf("httptriggers", edits).Delete(t.Context(), "older", metav1.DeleteOptions{}))
	testutil.Check(t, objectsOf("httptriggers", owner).Delete(t.Context(), "newest", metav1.DeleteOptions{}))
	second.awaitServed(t, all, late+"/oldest")
	third.awaitServed(t, all, late+"/oldest")
}

func TestAnIngressHostHasOneTenantAndGoesWithIt(t *testing.T) {
	owner, rival := newNamespace(t, nil), newNamespace(t, nil)
	allowIngresses(t)
	startExecutor(t)
	router := startRouter(t)
	for _, tenant := range []string{owner, rival} {
		testutil.Check(t, c.Label(t.Context(), tenant))
		create(t, "httptriggers", tenant, "web", `{relativeurl: /`+tenant+`, methods: [GET], functionref: {type: name, name: f},
			createingress: true, ingressconfig: {host: shop.test, path: /`+tenant+`}}`)
		awaitIngresses(t, "web."+owner+" shop.test")
	}
	awaitWarning(t, rival, "web", "IngressRefused", owner)
	router.awaitServed(t, []string{owner, rival}, owner+"/web", rival+"/web")
	testutil.Check(t, c.Unlabel(t.Context(), owner))
	awaitIngresses(t, "web."+rival+" shop.test")

	router.stop()
	testutil.Check(t, c.Terminate(t.Context(), rival))
	startRouter(t)
	awaitIngresses(t)
}

func TestOnlyItsOwnPodsAndTheTriggerRolesCallAFunctionDirectly(t *testing.T) {
	own, other := newNamespace(t, nil), newNamespace(t, nil)
	// No controller runs here, so the test gives the addresses.
	run := func(namespace, address string, labels map[string]string) {
		_, _ = c.Client.CoreV1().ServiceAccounts(namespace).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
		pods := c.Client.CoreV1().Pods(namespace)
		pod := testutil.Must(pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "caller", Labels: labels},
			Spec:       corev1.PodSpec{AutomountServiceAccountToken: new(bool), Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}, metav1.CreateOptions{}))(t)
		t.Cleanup(func() { testutil.Check(t, pods.Delete(context.Background(), pod.Name, metav1.DeleteOptions{})) })
		pod.Status.PodIP, pod.Status.PodIPs = address, []corev1.PodIP{{IP: address}}
		testutil.Must(pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))(t)
	}
	run(own, "192.0.2.1", nil)
	run(other, "192.0.2.2", map[string]string{"svc": "timer"})
	run(cluster.FissionNamespace, "192.0.2.3", map[string]string{"svc": "timer"})
	router := startRouter(t)
	for source, want := range map[string]int{"192.0.2.1": 0, "192.0.2.2": 403, "192.0.2.3": 0, "192.0.2.4": 403, "127.0.0.1": 0} {
		verdict := testutil.Must(router.Manager.AdmitCall(t.Context(), nswatch.Call{Tenant: own, Function: "f", Source: source}))(t)
		if verdict.Status != want {
			t.Errorf("a call from %s got %+v", source, verdict)
		}
	}
}
