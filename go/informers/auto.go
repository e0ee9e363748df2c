package informers

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"nswatch/internal/backoff"
)

const (
	// refusalPatience outlasts the moment in which a starting API server refuses
	// everybody, which must not cause a watch for each tenant.
	refusalPatience = 5 * time.Second
	// A refused informer asks again this often, or after a join, but not sooner than shortestProbe.
	longestProbe  = time.Minute
	shortestProbe = 2 * time.Second
)

// readAsAllowed is the mode Auto. It returns when the follower's context ends.
func (f *follower) readAsAllowed() {
	for f.ctx.Err() == nil {
		untilRefused, refused := context.WithCancel(f.ctx)
		f.read(Cluster, refused)
		if <-untilRefused.Done(); f.ctx.Err() == nil {
			f.read(Namespaced, nil)
			f.awaitClusterRights()
		}
	}
}

func (f *follower) awaitClusterRights() {
	for err := error(nil); backoff.Sleep(f.ctx, max(shortestProbe, backoff.Asked(err))); {
		if err = f.probe(); err == nil {
			return
		}
		select {
		case <-f.joined:
		case <-time.After(wait.Jitter(longestProbe, 0.25)):
		case <-f.ctx.Done():
		}
	}
}

// probe lists and watches all namespaces, and reads next to nothing.
func (f *follower) probe() error {
	ctx, cancel := context.WithTimeout(f.ctx, joinTimeout)
	defer cancel()
	all := cache.ToListerWatcherWithContext(f.source(metav1.NamespaceAll))
	list, err := all.ListWithContext(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	header, err := meta.ListAccessor(list)
	if err != nil {
		return err
	}
	stream, err := all.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: header.GetResourceVersion()})
	if err == nil {
		stream.Stop()
	}
	return err
}
