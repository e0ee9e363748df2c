package informers_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stock "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"nswatch/informers"
	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

func TestFactoryFollowsTheScope(t *testing.T) {
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			faketime.Test(t, func(t *testing.T) {
				in := func(namespace, name string) metav1.ObjectMeta {
					return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"name": name}}
				}
				client := fake.NewClientset(
					&corev1.Pod{ObjectMeta: in("a", "x")}, &corev1.Pod{ObjectMeta: in("b", "x")}, &corev1.Pod{ObjectMeta: in("b", "unselected")},
					&appsv1.Deployment{ObjectMeta: in("a", "x")}, &appsv1.Deployment{ObjectMeta: in("b", "x")},
					&corev1.Node{ObjectMeta: in("", "x")})
				scope := informers.Namespaces("a")
				factory := informers.NewSharedInformerFactoryForNamespaces(client, scope, informers.Options{
					Resync: never, Mode: mode, Tweak: func(o *metav1.ListOptions) { o.LabelSelector = "name=x" },
				})
				pods, nodes := factory.Core().V1().Pods().Informer(), factory.Core().V1().Nodes().Informer()
				deployments, err := factory.ForResource(appsv1.SchemeGroupVersion.WithResource("deployments"))
				testutil.Check(t, err)
				if deployments.Informer() != factory.Apps().V1().Deployments().Informer() {
					t.Error("two informers for one resource")
				}
				if _, err := factory.ForResource(appsv1.SchemeGroupVersion.WithResource("controllers")); err == nil {
					t.Error("an unknown resource was accepted")
				}
				factory.Start(t.Context().Done())
				t.Cleanup(factory.Shutdown)

				holds := func(informer cache.SharedIndexInformer, want ...string) {
					t.Helper()
					settle()
					if got := slices.Sorted(slices.Values(informer.GetStore().ListKeys())); !slices.Equal(got, want) {
						t.Errorf("the store has %q, want %q", got, want)
					}
				}
				holds(pods, "a/x")
				holds(deployments.Informer(), "a/x")
				scope.Add("b")
				scope.Remove("a")
				holds(pods, "b/x")
				holds(deployments.Informer(), "b/x")
				holds(nodes, "x")
			})
		})
	}
}

// A group that the factory left to client-go would show every namespace.
func TestEveryBuiltInResourceFollowsTheScope(t *testing.T) {
	factory := informers.NewSharedInformerFactoryForNamespaces(fake.NewClientset(), informers.Namespaces(), informers.Options{})
	ours := reflect.TypeOf(informers.New(informers.Namespaces(), nil, &corev1.Pod{}, informers.Options{}))
	checked := 0
	var walk func(path string, value reflect.Value, methods reflect.Type)
	walk = func(path string, value reflect.Value, methods reflect.Type) {
		for i := range methods.NumMethod() {
			method := methods.Method(i)
			if method.Type.NumIn() != 0 || method.Type.NumOut() != 1 || method.Name == "Lister" {
				continue
			}
			result := value.MethodByName(method.Name).Call(nil)[0]
			if method.Name != "Informer" {
				walk(path+"."+method.Name, result, method.Type.Out(0))
			} else if checked++; result.Elem().Type() != ours {
				t.Errorf("%s is a stock informer", path)
			}
		}
	}
	walk("factory", reflect.ValueOf(factory), reflect.TypeFor[stock.SharedInformerFactory]())
	if checked < 100 {
		t.Errorf("found only %d resources", checked)
	}
}

func TestFromClientsetNamesTheTypeThatItLacks(t *testing.T) {
	for _, clientset := range []any{fake.NewClientset(), nil, "text"} {
		_, err := informers.FromClientset(clientset, &metav1.Status{})
		if err == nil || !strings.Contains(err.Error(), "*v1.Status") {
			t.Errorf("from a %T: %v", clientset, err)
		}
	}
}
