package informers_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// server is an API server for ConfigMaps, with faults. An event's resource
// version is its place in the log, and each update adds one to the generation.
type server struct {
	mu      sync.Mutex
	changed chan struct{}
	log     []watch.Event

	// lagTo, if not negative, is the version past which watches send nothing.
	lagTo int
	// epoch ends the watches that are open when it changes, with a 410.
	epoch     int
	down      bool
	forbidden map[string]bool
	// failure, if set, is the answer to every request.
	failure error
	// staleBy makes lists that allow it lag by so many versions.
	staleBy int
	// listTakes passes between a list's snapshot and its answer.
	listTakes time.Duration

	lists, streamedLists, watches, refusedWatches int
}

func newServer() *server {
	return &server{changed: make(chan struct{}), lagTo: -1, forbidden: map[string]bool{}}
}

func (s *server) do(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

func keyOf(o *corev1.ConfigMap) string { return o.Namespace + "/" + o.Name }

func (s *server) at(version int) map[string]*corev1.ConfigMap {
	state := map[string]*corev1.ConfigMap{}
	for _, event := range s.log[:version] {
		o := event.Object.(*corev1.ConfigMap)
		if state[keyOf(o)] = o; event.Type == watch.Deleted {
			delete(state, keyOf(o))
		}
	}
	return state
}

func (s *server) record(kind watch.EventType, o *corev1.ConfigMap) {
	o = o.DeepCopy()
	o.ResourceVersion = strconv.Itoa(len(s.log) + 1)
	s.log = append(s.log, watch.Event{Type: kind, Object: o})
}

// put creates or updates each "namespace/name".
func (s *server) put(keys ...string) {
	s.do(func() {
		for _, key := range keys {
			if old := s.at(len(s.log))[key]; old != nil {
				next := old.DeepCopy()
				next.Generation++
				s.record(watch.Modified, next)
				continue
			}
			namespace, name, _ := strings.Cut(key, "/")
			s.record(watch.Added, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: name, Generation: 1, UID: types.UID(fmt.Sprint("uid", len(s.log))),
			}})
		}
	})
}

func (s *server) delete(key string) {
	s.do(func() {
		if old := s.at(len(s.log))[key]; old != nil {
			s.record(watch.Deleted, old)
		}
	})
}

func (s *server) lag()     { s.do(func() { s.lagTo = len(s.log) }) }
func (s *server) catchUp() { s.do(func() { s.lagTo = -1 }) }
func (s *server) expire()  { s.do(func() { s.epoch++ }) }

func (s *server) refusal(namespace string) error {
	switch {
	case s.failure != nil:
		return s.failure
	case s.down:
		return syscall.ECONNREFUSED
	case s.forbidden[namespace]:
		return apierrors.NewForbidden(corev1.Resource("configmaps"), "", errors.New("no binding"))
	}
	return nil
}

func (s *server) snapshot(namespace string, options metav1.ListOptions) *corev1.ConfigMapList {
	version := len(s.log)
	if options.ResourceVersion != "" {
		notOlderThan, _ := strconv.Atoi(options.ResourceVersion)
		version = min(version, max(notOlderThan, version-s.staleBy))
	}
	if selected, ok := strings.CutPrefix(options.FieldSelector, "metadata.namespace="); ok {
		namespace = selected
	}
	list := &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}}
	state := s.at(version)
	for _, key := range slices.Sorted(maps.Keys(state)) {
		if namespace == "" || state[key].Namespace == namespace {
			list.Items = append(list.Items, *state[key].DeepCopy())
		}
	}
	return list
}

func (s *server) source(namespace string) cache.ListerWatcher {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			s.mu.Lock()
			s.lists++
			var list runtime.Object
			err, takes := s.refusal(namespace), s.listTakes
			if err == nil {
				list = s.snapshot(namespace, options)
			}
			s.mu.Unlock()
			select {
			case <-time.After(takes):
				return list, err
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		},
		WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return s.watch(namespace, options)
		},
	}
}

func (s *server) watch(namespace string, options metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refusal(namespace); err != nil {
		s.refusedWatches++
		return nil, err
	}
	var pending []watch.Event
	if options.SendInitialEvents != nil {
		s.streamedLists++
		list := s.snapshot(namespace, options)
		for i := range list.Items {
			pending = append(pending, watch.Event{Type: watch.Added, Object: &list.Items[i]})
		}
		pending = append(pending, watch.Event{Type: watch.Bookmark, Object: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: list.ResourceVersion, Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
		}}})
		options.ResourceVersion = list.ResourceVersion
	}
	next, _ := strconv.Atoi(options.ResourceVersion)
	events := make(chan watch.Event)
	stream := watch.NewProxyWatcher(events)
	s.watches++
	epoch := s.epoch
	go func() {
		defer s.do(func() { s.watches-- })
		for {
			s.mu.Lock()
			for ; next < len(s.log) && (s.lagTo < 0 || next < s.lagTo) && epoch == s.epoch; next++ {
				if o := s.log[next].Object.(*corev1.ConfigMap); namespace == "" || o.Namespace == namespace {
					pending = append(pending, watch.Event{Type: s.log[next].Type, Object: o.DeepCopy()})
				}
			}
			if epoch != s.epoch {
				pending = append(pending, watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus})
			}
			changed := s.changed
			s.mu.Unlock()
			for _, event := range pending {
				select {
				case events <- event:
				case <-stream.StopChan():
					return
				}
			}
			pending = nil
			select {
			case <-changed:
			case <-stream.StopChan():
				return
			}
		}
	}()
	return stream, nil
}

func (s *server) counts() (lists, watches int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lists + s.streamedLists, s.watches
}
