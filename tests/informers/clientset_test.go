package informers_test

import (
	"context"
	"encoding/json"
	"testing"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// These stand in for two of Fission's types, and for its generated clientset.
type (
	body struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              map[string]any `json:"spec"`
	}
	HTTPTrigger body
	Environment body

	clientset struct{ client dynamic.Interface }
	core      interface {
		HTTPTriggers(namespace string) typed[HTTPTrigger]
		Environments(namespace string) typed[Environment]
	}
	typed[T any] struct{ dynamic.ResourceInterface }
)

func (h *HTTPTrigger) DeepCopyObject() runtime.Object { return convert[HTTPTrigger](h) }
func (e *Environment) DeepCopyObject() runtime.Object { return convert[Environment](e) }

func convert[T any](from any) runtime.Object {
	var to T
	if encoded, err := json.Marshal(from); err != nil || json.Unmarshal(encoded, &to) != nil {
		panic(from)
	}
	return any(&to).(runtime.Object)
}

func (s clientset) CoreV1() core { return s }

func (s clientset) HTTPTriggers(namespace string) typed[HTTPTrigger] {
	return typed[HTTPTrigger]{s.client.Resource(cluster.FissionResource("httptriggers")).Namespace(namespace)}
}

func (s clientset) Environments(namespace string) typed[Environment] {
	return typed[Environment]{s.client.Resource(cluster.FissionResource("environments")).Namespace(namespace)}
}

// Get is there for its type, by which the resource is found.
func (typed[T]) Get() (*T, error) { return nil, nil }

func (r typed[T]) List(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	found, err := r.ResourceInterface.List(ctx, options)
	if err != nil {
		return nil, err
	}
	list := &metainternal.List{ListMeta: metav1.ListMeta{ResourceVersion: found.GetResourceVersion(), Continue: found.GetContinue()}}
	for _, item := range found.Items {
		list.Items = append(list.Items, convert[T](item.Object))
	}
	return list, nil
}

func (r typed[T]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	stream, err := r.ResourceInterface.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	return watch.Filter(stream, func(event watch.Event) (watch.Event, bool) {
		if event.Type != watch.Error {
			event.Object = convert[T](event.Object)
		}
		return event, true
	}), nil
}

func objectsOf(resource, namespace string) dynamic.ResourceInterface {
	return c.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(namespace)
}

// create makes one of Fission's objects, with a spec in YAML.
func create(t *testing.T, resource, namespace, name, spec string) {
	t.Helper()
	object := &unstructured.Unstructured{}
	testutil.Check(t, yaml.Unmarshal([]byte("spec: "+spec), &object.Object))
	object.SetGroupVersionKind(cluster.FissionResource(resource).GroupVersion().WithKind(cluster.FissionKinds[resource]))
	object.SetName(name)
	_, err := objectsOf(resource, namespace).Create(t.Context(), object, metav1.CreateOptions{})
	testutil.Check(t, err)
}

// change merges YAML into the spec of one.
func change(t *testing.T, resource, namespace, name, spec string) {
	t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("spec: " + spec))
	testutil.Check(t, err)
	_, err = objectsOf(resource, namespace).Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	testutil.Check(t, err)
}
