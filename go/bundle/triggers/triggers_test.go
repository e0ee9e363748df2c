package triggers

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"nswatch/bundle"
	"nswatch/internal/faketime"
)

func quiet() *Triggers {
	return &Triggers{Runtime: &bundle.Runtime{Config: bundle.Config{Logger: slog.New(slog.DiscardHandler)}}}
}

func TestPatientWatchOutlastsFailuresAndEndsWithItsTrigger(t *testing.T) {
	r := quiet()
	source := watch.NewRaceFreeFake()
	source.Add(&corev1.Pod{})
	var tries atomic.Int32
	var stopped atomic.Bool
	events := r.PatientWatch(t.Context(), stopped.Load, func() (watch.Interface, error) {
		if tries.Add(1) < 3 {
			return nil, errors.New("down")
		}
		return source, nil
	}).ResultChan()
	if event := <-events; event.Type != watch.Added {
		t.Fatalf("got %v", event)
	}
	stopped.Store(true)
	source.Add(&corev1.Pod{})
	if event, open := <-events; open || !source.IsStopped() {
		t.Errorf("a stopped trigger got %v", event)
	}
}

func TestWatchesLeaveABusyServerAlone(t *testing.T) {
	r := quiet()
	busy, never := apierrors.NewTooManyRequests("busy", 40), func() bool { return false }
	// keepWatching opens a watch again as soon as it ends, as Fission does.
	keepWatching := func(ctx context.Context, open func() (watch.Interface, error)) {
		for ctx.Err() == nil {
			w := r.PatientWatch(ctx, never, open)
			select {
			case <-w.ResultChan():
			case <-ctx.Done():
			}
			w.Stop()
		}
	}
	for name, c := range map[string]struct {
		most int32
		loop func(ctx context.Context, try func())
	}{
		"a refused watch": {2, func(ctx context.Context, try func()) {
			keepWatching(ctx, func() (watch.Interface, error) { try(); return nil, busy })
		}},
		"a watch that is cut off": {2, func(ctx context.Context, try func()) {
			keepWatching(ctx, func() (watch.Interface, error) {
				try()
				w := watch.NewRaceFreeFake()
				w.Error(&busy.ErrStatus)
				return w, nil
			})
		}},
		"a watch that ends at once": {61, func(ctx context.Context, try func()) {
			keepWatching(ctx, func() (watch.Interface, error) { try(); return watch.NewEmptyWatch(), nil })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			faketime.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				var tries atomic.Int32
				c.loop(ctx, func() {
					if tries.Add(1) > 100 {
						cancel()
					}
				})
				if n := tries.Load(); n < 2 || n > c.most {
					t.Errorf("%d tries in a minute", n)
				}
			})
		})
	}
}

// The race detector fails this test if the two workers can overlap.
func TestTriggerThatComesBackEndsSubscribed(t *testing.T) {
	for range 200 {
		subscribed := true
		subscribe := func(key string) {
			defer Lock(key)()
			subscribed = true
		}
		var workers sync.WaitGroup
		workers.Go(func() { subscribe("a/x") })
		workers.Go(func() {
			defer LockDeleted("a/x", subscribe)()
			subscribed = false
		})
		if workers.Wait(); !subscribed {
			t.Fatal("the trigger is back, but not subscribed")
		}
	}
}
