package informers

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	stock "k8s.io/client-go/informers"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
)

// NewSharedInformerFactoryForNamespaces returns a client-go factory whose
// informers follow scope. Resources that have no namespace are read whole, in
// every mode.
func NewSharedInformerFactoryForNamespaces(client kubernetes.Interface, scope *Scope, options Options) stock.SharedInformerFactory {
	return &factory{
		SharedInformerFactory: stock.NewSharedInformerFactory(client, options.Resync),
		scope:                 scope,
		options:               options,
	}
}

// factory leaves sharing, starting and stopping to a stock factory.
type factory struct {
	stock.SharedInformerFactory
	scope   *Scope
	options Options
}

func (f *factory) InformerFor(example runtime.Object, custom internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	return f.SharedInformerFactory.InformerFor(example, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		source, namespaced, err := findResource(client, example)
		if err != nil {
			// Not a built-in type, so the caller brought its own informer.
			return custom(client, resync)
		}
		options := f.options
		if !namespaced {
			options.Mode = Cluster
		}
		return New(f.scope, source, example, options)
	})
}

// ForResource registers our informer first; the stock factory then finds it.
func (f *factory) ForResource(resource schema.GroupVersionResource) (stock.GenericInformer, error) {
	// Asked of a factory that never starts, to get its error for an unknown resource.
	if _, err := stock.NewSharedInformerFactory(nil, 0).ForResource(resource); err != nil {
		return nil, err
	}
	for kind := range scheme.Scheme.KnownTypes(resource.GroupVersion()) {
		gvk := resource.GroupVersion().WithKind(kind)
		if plural, _ := meta.UnsafeGuessKindToResource(gvk); plural != resource {
			continue
		}
		example, err := scheme.Scheme.New(gvk)
		if err != nil {
			return nil, err
		}
		f.InformerFor(example, nil)
		return f.SharedInformerFactory.ForResource(resource)
	}
	return nil, &meta.NoResourceMatchError{PartialResource: resource}
}
