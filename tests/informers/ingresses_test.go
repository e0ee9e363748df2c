package informers_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/bundle"
	"nswatch/bundle/router"
)

// ingressOf has what matters here of the Ingress that Fission makes.
func ingressOf(trigger *HTTPTrigger) *networkingv1.Ingress {
	annotations, _, _ := unstructured.NestedStringMap(trigger.Spec, "ingressconfig", "annotations")
	host, _ := trigger.Spec["host"].(string)
	if ruled, isSet, _ := unstructured.NestedString(trigger.Spec, "ingressconfig", "host"); isSet {
		host = ruled
	}
	return &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{
			Name: trigger.Name, Annotations: annotations,
			Labels: map[string]string{"triggerName": trigger.Name, "triggerNamespace": trigger.Namespace},
		},
		Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: host}}},
	}
}

func startRouter(t *testing.T) *role {
	r := startRole(t, nswatch.RoleRouter)
	client := kubernetes.NewForConfigOrDie(r.rest)
	triggers := r.Informer(r.fission, &HTTPTrigger{}, 0, bundle.Selectors{})
	router.KeepIngresses(r.Router, client.NetworkingV1(), cluster.FissionNamespace,
		func(trigger *HTTPTrigger) bool { return trigger.Spec["createingress"] == true }, ingressOf)
	go triggers.RunWithContext(r.ctx)
	return r
}

// awaitIngresses takes each as its name, its host, and the keys of its annotations.
func awaitIngresses(t *testing.T, want ...string) {
	t.Helper()
	slices.Sort(want)
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		list, err := c.Client.NetworkingV1().Ingresses(cluster.FissionNamespace).List(t.Context(), metav1.ListOptions{})
		var got []string
		for _, ingress := range list.Items {
			got = append(got, strings.Join(append([]string{ingress.Name, ingress.Spec.Rules[0].Host}, slices.Sorted(maps.Keys(ingress.Annotations))...), " "))
		}
		if slices.Sort(got); err != nil || !slices.Equal(got, want) {
			return fmt.Errorf("the Ingresses are %q, want %q: %v", got, want, err)
		}
		return nil
	}))
}

// allowIngresses does as Fission's own chart does.
func allowIngresses(t *testing.T) {
	testutil.Check(t, c.Apply(t.Context(), `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: fission, name: ingresses},
 rules: [{apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [create, get, list, watch, update, patch, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: fission, name: ingresses},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ingresses}, subjects: [{kind: ServiceAccount, namespace: fission, name: fission-router}]}`))
}

func TestEachTriggerHasItsOwnIngress(t *testing.T) {
	a, b, static := newNamespace(t, nil), newNamespace(t, nil), newNamespace(t, nil)
	t.Setenv("FISSION_RESOURCE_NAMESPACES", static)
	allowIngresses(t)
	testutil.Check(t, c.InstallChart(t.Context(), cluster.Values{"betweenTenants": cluster.Values{"ingress": cluster.Values{"restricted": false}}}))
	startExecutor(t)
	for _, tenant := range []string{a, b} {
		testutil.Check(t, c.Label(t.Context(), tenant))
	}
	trigger := func(namespace, name, annotations string) {
		create(t, "httptriggers", namespace, name, `{functionref: {type: name, name: f}, createingress: true, host: `+namespace+`, ingressconfig: {annotations: {`+annotations+`}}}`)
	}
	remove := func(namespace, name string) {
		testutil.Check(t, objectsOf("httptriggers", namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	client := kubernetes.NewForConfigOrDie(testutil.Must(c.ServiceAccountConfig(t.Context(), cluster.FissionNamespace, "fission-router"))(t))
	// earlier makes the Ingress of a trigger of a's as an older router would.
	earlier := func(name string, annotations map[string]string) {
		ingress := ingressOf(&HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: a, Name: name}, Spec: map[string]any{"createingress": true, "host": b}})
		ingress.Annotations = annotations
		testutil.Check(t, cluster.Eventually(t.Context(), func() error {
			_, err := client.NetworkingV1().Ingresses(cluster.FissionNamespace).Create(t.Context(), ingress, metav1.CreateOptions{})
			return err
		}))
	}

	t.Log("An Ingress from before the upgrade keeps its name and what others added, and loses what its trigger has dropped.")
	earlier("old", map[string]string{"dropped": "x"})
	_, err := c.Client.NetworkingV1().Ingresses(cluster.FissionNamespace).Patch(t.Context(), "old", types.MergePatchType,
		[]byte(`{"metadata":{"annotations":{"controller":"x"}}}`), metav1.PatchOptions{FieldManager: "controller"})
	testutil.Check(t, err)
	for _, namespace := range []string{static, b, a} {
		trigger(namespace, "old", "")
		trigger(namespace, "web", "")
	}
	router := startRouter(t)
	of := func(name, namespace string) string { return name + "." + namespace + " " + namespace }
	awaitIngresses(t, "old "+a+" controller", of("old", b), of("old", static), "web "+static, of("web", a), of("web", b))

	t.Log("A trigger takes only its own Ingress with it.")
	remove(b, "old")
	remove(static, "old")
	remove(a, "web")
	change(t, "httptriggers", b, "web", `{ingressconfig: {annotations: {risky: x}}}`)
	change(t, "httptriggers", static, "web", `{host: changed}`)
	awaitIngresses(t, "old "+a+" controller", "web changed", of("web", b)+" risky")
	remove(a, "old")
	change(t, "httptriggers", static, "web", `{createingress: false}`)
	trigger(a, "twice", "")
	awaitIngresses(t, of("twice", a), of("web", b)+" risky")

	t.Log("A router that starts deletes a duplicate, and the Ingress of a refused trigger, which returns once it is mended.")
	router.stop()
	earlier("twice", nil)
	testutil.Check(t, c.InstallChart(t.Context(), cluster.Values{"betweenTenants": cluster.Values{"enforce": true, "ingress": cluster.Values{"restricted": true}}}))
	t.Cleanup(func() { testutil.Check(t, c.InstallChart(context.Background(), nil)) })
	router = startRouter(t)
	awaitIngresses(t, "twice "+a)
	if log := strings.Join(router.log.of(""), ""); strings.Count(log, "breaks the rules") != 1 || !strings.Contains(log, "risky") {
		t.Errorf("want one report of the annotation, got:\n%s", log)
	}
	change(t, "httptriggers", b, "web", `{ingressconfig: {annotations: null}}`)
	awaitIngresses(t, "twice "+a, of("web", b))

	testutil.Check(t, c.Unlabel(t.Context(), a))
	awaitIngresses(t, of("web", b))
	remove(b, "web")
	awaitIngresses(t)
}
