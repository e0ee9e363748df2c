package triggers

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"nswatch/bundle"
	"nswatch/internal/backoff"
)

// PatientWatch returns at once, and calls open in the background until it works
// or the trigger is stopped. Stock kubewatcher would hold up every other
// tenant's triggers while it retries, and exit after 30 seconds.
func (t *Triggers) PatientWatch(ctx context.Context, stopped func() bool, open func() (watch.Interface, error)) watch.Interface {
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	// Fission's Stop reaches only a trigger's first watch, so the later ones ask.
	ended := func() bool { return proxy.Stopping() || stopped() }
	go func() {
		// While the process ends, a closed channel would only cause another watch.
		defer func() {
			if ctx.Err() == nil {
				close(events)
			}
		}()
		for retry := backoff.New(250*time.Millisecond, 10*time.Second); !ended(); {
			source, err := bundle.Recovering(t.Logger, open)
			if err == nil {
				// Fission opens the next watch at once, however soon this one ended.
				next := time.Now().Add(time.Second)
				forward(ctx, source, events, proxy.StopChan(), ended)
				backoff.Sleep(ctx, time.Until(next))
				return
			}
			t.Logger.Warn("cannot watch for a trigger; trying again", "error", err)
			if !retry.Wait(ctx, err) {
				return
			}
		}
	}()
	return proxy
}

func forward(ctx context.Context, source watch.Interface, to chan<- watch.Event, stop <-chan struct{}, ended func() bool) {
	defer source.Stop()
	check := time.NewTicker(time.Second)
	defer check.Stop()
	for !ended() {
		select {
		case event, open := <-source.ResultChan():
			if !open || ended() {
				return
			}
			if event.Type == watch.Error {
				backoff.Sleep(ctx, backoff.Asked(apierrors.FromObject(event.Object)))
			}
			select {
			case to <- event:
			case <-stop:
			}
			// The reader abandons a watch after an error, without stopping it.
			if event.Type == watch.Error {
				return
			}
		case <-check.C:
		case <-stop:
		}
	}
}
