package bundle

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch/informers"
)

// concurrentWaits is for handlers that mostly wait, and must not keep a new tenant waiting.
const concurrentWaits = 1024

// subscribe makes the role's informers follow what it may serve.
func (r *Runtime) subscribe() error {
	served := informers.Served{Logger: r.Logger, OnRefusal: r.refused, Flaw: r.flaw, Report: r.Warn}
	features := []string{nswatch.FeatureRules, nswatch.FeatureSuspension, nswatch.FeatureIsolation}
	var updated []nswatch.HandlerFunc
	removed := []nswatch.HandlerFunc{r.warnings.forget}
	for _, hooks := range r.hooks {
		served.KeepSuspended = served.KeepSuspended || hooks.KeepSuspended
		features = append(features, hooks.Features...)
		updated, removed = append(updated, hooks.Updated), append(removed, hooks.Removed)
	}
	// A second subscriber could run these too, but would delay every join.
	served.Then = nswatch.Funcs{AddFunc: inTurn(updated), ResyncFunc: inTurn(updated), RemoveFunc: inTurn(removed)}
	r.Tenants = informers.FollowServed(r.Manager, served, nswatch.WithConcurrency(concurrentWaits))
	if err := r.Tenants.Err(); err != nil {
		return err
	}
	err := r.subscribeToConfirm()
	for _, feature := range features {
		err = errors.Join(err, r.Manager.AnnounceFeature(feature))
	}
	return err
}

func inTurn(handlers []nswatch.HandlerFunc) nswatch.HandlerFunc {
	return func(ctx context.Context, tenant nswatch.NamespaceRecord) error {
		for _, handler := range handlers {
			if handler == nil {
				continue
			}
			if err := handler(ctx, tenant); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *Runtime) refused(kind string, object metav1.Object) {
	for _, hooks := range r.hooks {
		if hooks.Refused != nil {
			hooks.Refused(kind, object)
		}
	}
}

// IsSuspended reports whether the namespace is a tenant that is suspended.
func (r *Runtime) IsSuspended(namespace string) bool {
	tenant, err := r.Manager.Record(namespace)
	return err == nil && tenant.Suspended && r.Manager.IsTenant(namespace)
}

// IsStatic reports whether Fission's own chart lists the namespace.
func (r *Runtime) IsStatic(namespace string) bool {
	tenant, err := r.Manager.Record(namespace)
	return err == nil && tenant.HasSource(nswatch.NamespaceSourceEnv)
}

// WorkingNamespaces hold the pods of the default namespace's functions and builders.
func WorkingNamespaces() []string {
	return nswatch.ApplySnapshotOptions(nil, nswatch.WithBuilderNs(), nswatch.WithFunctionNs(), nswatch.WithDefaultNs())
}

// ParkAfter is zero for a namespace that is never parked, such as one whose pods run beside another's.
func (r *Runtime) ParkAfter(namespace string) (time.Duration, error) {
	shared := nswatch.ApplySnapshotOptions(nil, nswatch.WithBuilderNs(), nswatch.WithFunctionNs())
	if len(shared) > 0 && namespace == metav1.NamespaceDefault || slices.Contains(shared, namespace) {
		return 0, nil
	}
	limits, err := r.Manager.TenantLimits(namespace)
	return limits.ParkAfter, err
}

// MayPark is true while the settings are not known, since a call wakes what it needs.
func (r *Runtime) MayPark(namespace string) bool {
	after, err := r.ParkAfter(namespace)
	return after > 0 || err != nil && !r.IsAsInStock(namespace)
}
