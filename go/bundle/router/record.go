package router

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	apply "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/internal/backoff"
)

// storePause gathers a burst of new routes into one write.
const storePause = 100 * time.Millisecond

// record is the ConfigMap by which routers agree, also across restarts, on who owns each route.
type record struct {
	nswatch.RecordPlace
	role     *Router
	client   corev1client.ConfigMapInterface
	informer cache.SharedInformer
	wake     func()

	isForbidden, isStoring, hasComplained atomic.Bool
	// These are the gate's goroutine's: what it has last read.
	hasRead       bool
	version, text string
}

func followRecord(ctx context.Context, role *Router, place nswatch.RecordPlace, wake func()) (*record, error) {
	clients, err := role.config.ConfigMaps, error(nil)
	if clients == nil {
		if clients, err = corev1client.NewForConfig(role.RESTConfig); err != nil {
			return nil, err
		}
	}
	r := &record{RecordPlace: place, role: role, client: clients.ConfigMaps(place.Namespace), wake: wake}
	named := fields.OneTermEqualSelector("metadata.name", place.Name).String()
	r.informer = cache.NewSharedInformer(oneListAndWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// A cached list could be older than what another router goes by.
			options.FieldSelector, options.ResourceVersion = named, ""
			return r.client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = named
			return r.client.Watch(ctx, options)
		},
	}}, &corev1.ConfigMap{}, 0)
	if _, err = r.informer.AddEventHandler(onChange(func(any) { wake() })); err != nil {
		return nil, err
	}
	err = r.informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsForbidden(err) {
			r.isForbidden.Store(true)
			r.complain(err)
		}
	})
	go r.informer.RunWithContext(ctx)
	go func() {
		if backoff.Until(ctx, r.informer.HasSynced) {
			wake()
		}
	}()
	return r, err
}

// await does not wait for a right that may never come, since static namespaces must be served.
func (r *record) await(ctx context.Context) {
	backoff.Until(ctx, func() bool { return r.informer.HasSynced() || r.isForbidden.Load() })
}

// read returns the stored text if it has changed, and whether another can be stored now.
func (r *record) read() (changed *string, canStore bool) {
	if r == nil || !r.informer.HasSynced() {
		return nil, false
	}
	canStore = !r.isStoring.Load()
	var text string
	r.version = ""
	if found, exists, _ := r.informer.GetStore().GetByKey(r.Namespace + "/" + r.Name); exists {
		r.version, text = found.(*corev1.ConfigMap).ResourceVersion, found.(*corev1.ConfigMap).Data[r.Key]
	}
	if !r.hasRead || text != r.text {
		changed = &text
	}
	r.hasRead, r.text = true, text
	return changed, canStore
}

// store does not wait. If another router has written meanwhile, it fails, and the next round starts from that.
func (r *record) store(ctx context.Context, text string) {
	r.isStoring.Store(true)
	wanted := apply.ConfigMap(r.Name, r.Namespace).WithData(map[string]string{r.Key: text}).
		WithLabels(map[string]string{"app.kubernetes.io/managed-by": "nswatch"})
	if r.version != "" {
		wanted.WithResourceVersion(r.version)
	}
	go func() {
		attempt, cancel := context.WithTimeout(ctx, 20*time.Second)
		_, err := r.client.Apply(attempt, wanted, metav1.ApplyOptions{FieldManager: "nswatch", Force: true})
		cancel()
		pause := storePause
		if err == nil {
			r.hasComplained.Store(false)
		} else if !apierrors.IsConflict(err) && ctx.Err() == nil {
			r.complain(err)
			pause = max(2*time.Second, backoff.Asked(err))
		}
		backoff.Sleep(ctx, pause)
		r.isStoring.Store(false)
		r.wake()
	}()
}

func (r *record) complain(err error) {
	if !r.hasComplained.Swap(true) {
		r.role.Logger.Warn("cannot keep the record of who owns each route, so a clash may end otherwise in another router; trying again",
			"configMap", r.Namespace+"/"+r.Name, "error", err)
	}
}

func onChange(changed func(object any)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, object any) { changed(object) }}
}
