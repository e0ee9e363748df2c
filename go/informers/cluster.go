package informers

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

const (
	concurrentJoins = 8
	joinTimeout     = time.Minute
	// newest, as a list's resource version, asks for a consistent read.
	newest = ""
)

// clusterReader runs one reflector on all namespaces, and drops what is out of
// scope. So a namespace that joins needs a list of its own, spliced into the
// watch by resource version.
type clusterReader struct {
	reading
	feed    *feed
	members map[string]member
	// population counts each namespace's objects as the watch has them, in scope
	// or not. An empty namespace has no entry, and joins without a request.
	population map[string]int
	// position is the version that the watch has reached.
	position  string
	joinSlots chan struct{}
}

type member struct {
	// floor is the version of the namespace's own list. The watch may be behind
	// it, and its events up to there are old news.
	floor uint64
	// joining is set while that list is on its way.
	joining *joining
}

type joining struct {
	cancel  context.CancelFunc
	backlog []watchedItem
}

type watchedItem struct {
	kind watch.EventType
	item
}

func newClusterReader(of reading, onRefusal func()) *clusterReader {
	r := &clusterReader{
		reading: of,
		// Objects that have no namespace belong to everybody.
		members:   map[string]member{metav1.NamespaceNone: {}},
		joinSlots: make(chan struct{}, concurrentJoins),
	}
	r.feed = &feed{reading: of, ctx: of.ctx, onEvent: r.onEvent, onList: r.onList, onRefusal: onRefusal}
	return r
}

// ordinal is 0 for a version that is not a number, as a fake clientset's is. No
// event is dropped then, and the store still ends right.
func ordinal(version string) uint64 {
	n, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return 0
	}
	return n
}

func (r *clusterReader) start() {
	r.tasks.Start(func() { r.feed.run(metav1.NamespaceAll, nil) })
}

// holds needs a live watch, since only that shows a namespace to be empty.
func (r *clusterReader) holds(namespace string) bool {
	m, known := r.members[namespace]
	return known && m.joining == nil && r.feed.listed && r.feed.watching
}

func (r *clusterReader) join(namespace string) {
	if _, known := r.members[namespace]; known {
		return
	}
	r.members[namespace] = member{}
	if r.population[namespace] > 0 {
		r.startList(namespace, r.position)
	}
}

func (r *clusterReader) leave(namespace string) {
	r.members[namespace].cancelList()
	delete(r.members, namespace)
}

func (m member) cancelList() {
	if m.joining != nil {
		m.joining.cancel()
	}
}

func (r *clusterReader) onEvent(kind watch.EventType, it item) {
	namespace := it.GetNamespace()
	r.position = it.GetResourceVersion()
	switch {
	case kind == watch.Added:
		r.population[namespace]++
	case kind == watch.Deleted && r.population[namespace] > 1:
		r.population[namespace]--
	case kind == watch.Deleted:
		delete(r.population, namespace)
	}
	if m, inScope := r.members[namespace]; inScope {
		r.pass(m, watchedItem{kind, it})
	}
}

func (r *clusterReader) pass(m member, event watchedItem) {
	if m.joining != nil {
		m.joining.backlog = append(m.joining.backlog, event)
	} else if version := ordinal(event.GetResourceVersion()); version == 0 || version > m.floor {
		r.apply(event.kind, event.item)
	}
}

func (r *clusterReader) onList(items []item, version string) {
	r.population, r.position = map[string]int{}, version
	inScope := map[string][]item{}
	for _, it := range items {
		namespace := it.GetNamespace()
		r.population[namespace]++
		if _, ok := r.members[namespace]; ok {
			inScope[namespace] = append(inScope[namespace], it)
		}
	}
	for namespace, m := range r.members {
		m.cancelList()
		if m.floor > ordinal(version) {
			// This list is older than what was shown: a stale replica, or a restored
			// backup. The newest list of the namespace is right in both cases.
			r.startList(namespace, newest)
			continue
		}
		r.members[namespace] = member{}
		r.replace(namespace, inScope[namespace])
	}
	r.markSynced()
}

// startList lists a namespace at a version no older than since. Naming one lets
// the API server answer from its cache.
func (r *clusterReader) startList(namespace, since string) {
	ctx, cancel := context.WithCancel(r.ctx)
	j := &joining{cancel: cancel}
	r.members[namespace] = member{floor: r.members[namespace].floor, joining: j}
	d := &feed{reading: r.reading, ctx: ctx}
	r.tasks.Start(func() {
		defer cancel()
		for retry := newRetries(r.scope.retryBudget); ; {
			items, version, err := r.listNamespace(ctx, namespace, since)
			if err == nil {
				retry.refund()
				d.locked(func() { r.splice(namespace, items, version, j.backlog) })
				return
			}
			if ctx.Err() == nil && retry.outOfPatience() {
				r.onError(ctx, d.reflector(namespace), fmt.Errorf("list the joining namespace %s: %w", namespace, err))
			}
			if !retry.wait(ctx, err) {
				return
			}
			// The next list will be at least as new as these events.
			d.locked(func() { j.backlog, since = nil, newest })
		}
	})
}

func (r *clusterReader) splice(namespace string, items []item, version string, backlog []watchedItem) {
	m := member{floor: ordinal(version)}
	r.members[namespace] = m
	r.replace(namespace, items)
	for _, event := range backlog {
		r.pass(m, event)
	}
}

func (r *clusterReader) listNamespace(ctx context.Context, namespace, since string) (items []item, version string, err error) {
	select {
	case r.joinSlots <- struct{}{}:
		defer func() { <-r.joinSlots }()
	case <-ctx.Done():
		return nil, "", ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	lister := cache.ToListerWatcherWithContext(r.source(namespace))
	options := metav1.ListOptions{ResourceVersion: since}
	if since != newest {
		options.ResourceVersionMatch = metav1.ResourceVersionMatchNotOlderThan
	}
	list, _, err := pager.New(lister.ListWithContext).ListWithAlloc(ctx, options)
	if err != nil {
		return nil, "", err
	}
	header, err := meta.ListAccessor(list)
	if err != nil {
		return nil, "", err
	}
	err = meta.EachListItemWithAlloc(list, func(object runtime.Object) error {
		it, err := toItem(object)
		// controller-runtime replaces our field selector if it has one of its own.
		if err == nil && it.GetNamespace() == namespace {
			items = append(items, it)
		}
		return err
	})
	return items, header.GetResourceVersion(), err
}
