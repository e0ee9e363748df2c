package bundle

import (
	"context"
	"net/http"
	"time"

	"nswatch"
	"nswatch/calls"
)

// The router's steps after SIGTERM, each counted from the signal. Kubernetes kills it at 30 seconds.
const (
	acceptFor   = 5 * time.Second
	drainWithin = 22 * time.Second
	flushWithin = 28 * time.Second
)

// callFeatures is what the seams for calls put in place in each role.
var callFeatures = map[nswatch.Role]string{
	nswatch.RoleRouter:      nswatch.FeatureCalls,
	nswatch.RoleTimer:       nswatch.FeatureTriggers,
	nswatch.RoleKubewatcher: nswatch.FeatureTriggers,
	nswatch.RoleKafka:       nswatch.FeatureTriggers,
	nswatch.RoleMCP:         nswatch.FeatureTriggers,
}

func (r *Runtime) announceCalls() error {
	announcer, announces := r.manager.(nswatch.FeatureAnnouncer)
	if feature := callFeatures[r.config.Role]; announces && feature != "" {
		return announcer.AnnounceFeature(feature)
	}
	return nil
}

// AdmitCall wraps the router's proxy to one function.
func (r *Runtime) AdmitCall(target calls.Target, proxy http.Handler) http.Handler {
	return calls.Handler(r.manager.(nswatch.CallAdmitter), target, proxy)
}

// TriggerClient wraps a trigger role's client of the router.
func (r *Runtime) TriggerClient(client *http.Client) *http.Client {
	return calls.TriggerClient(r.manager.(nswatch.TriggerCallPreparer), client)
}

// UntilDrained takes over the stopping of a server of the router's. The context
// that it returns ends once the process may exit.
func (r *Runtime) UntilDrained(server *http.Server) context.Context {
	r.drain.Add(server)
	return r.stopped
}

// stopWith closes the manager once ctx has ended and the router's calls are counted and delivered.
func (r *Runtime) stopWith(ctx context.Context) {
	var stopped context.CancelFunc
	r.stopped, stopped = context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		defer stopped()
		if r.config.Role == nswatch.RoleRouter {
			r.finishCalls()
		}
		// Close fails only on a manager that is closed already.
		_ = r.manager.Close()
	})
}

func (r *Runtime) finishCalls() {
	flushing, cancel := context.WithTimeout(context.Background(), flushWithin)
	defer cancel()
	draining, cancel := context.WithTimeout(flushing, drainWithin)
	defer cancel()
	if err := r.drain.Stop(draining, acceptFor); err != nil {
		r.config.Logger.Warn("cannot wait for every call to end", "error", err)
	}
	if biller, bills := r.manager.(nswatch.Biller); bills {
		if err := biller.FlushBilling(flushing); err != nil {
			r.config.Logger.Error("exiting with billing events that were not delivered", "error", err)
		}
	}
}
