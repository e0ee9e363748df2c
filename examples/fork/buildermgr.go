package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"nswatch/fission"
	nsbuildermgr "nswatch/fission/buildermgr"
)

// packageWatcher marks each package as built once its namespace has a builder's pod.
type packageWatcher struct{ packages, pods *informers }

func newPackageWatcher(client dynamic.Interface) *packageWatcher {
	w := &packageWatcher{pods: &informers{client: client, resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"}}}
	w.packages = &informers{client: client, resource: fissionResource("packages"), onAdd: func(ctx context.Context, pkg *object) {
		go func() {
			if err := w.build(ctx, pkg); err != nil {
				log.Printf("the build of %s/%s ended: %v", pkg.GetNamespace(), pkg.GetName(), err)
			}
		}()
	}}
	return w
}

// AddNamespace starts the informer of pods first, since a build needs it.
func (w *packageWatcher) AddNamespace(ctx context.Context, ns string) error {
	if err := w.pods.AddNamespace(ctx, ns); err != nil {
		return err
	}
	return w.packages.AddNamespace(ctx, ns)
}

func (w *packageWatcher) RemoveNamespace(ctx context.Context, ns string) error {
	return errors.Join(w.packages.RemoveNamespace(ctx, ns), w.pods.RemoveNamespace(ctx, ns))
}

func (w *packageWatcher) build(ctx context.Context, pkg *object) error {
	for {
		pods, found := w.pods.store(pkg.GetNamespace())
		if !found || ctx.Err() != nil {
			return fmt.Errorf("%s is no longer a tenant", pkg.GetNamespace())
		}
		if len(pods.ListKeys()) > 0 {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	packages := w.packages.client.Resource(w.packages.resource).Namespace(pkg.GetNamespace())
	_, err := packages.Patch(ctx, pkg.GetName(), types.MergePatchType, []byte(`{"status":{"buildstatus":"succeeded"}}`), metav1.PatchOptions{})
	return err
}

func runBuildermgr(ctx context.Context, options fission.Options, client dynamic.Interface) error {
	envWatcher := &informers{client: client, resource: fissionResource("environments")}
	pkgWatcher := newPackageWatcher(client)

	tenants, err := nsbuildermgr.StartNSWatcher(ctx, options, nsbuildermgr.Config{
		Resolver:     resolverHooks,
		Environments: fission.Hooks{Add: envWatcher.AddNamespace, Remove: envWatcher.RemoveNamespace},
		Packages:     fission.Hooks{Add: pkgWatcher.AddNamespace, Remove: pkgWatcher.RemoveNamespace},
	})
	if err != nil {
		return err
	}
	<-tenants.Done()
	return nil
}
