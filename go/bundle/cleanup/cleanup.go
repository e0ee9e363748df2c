// Package cleanup deletes what a role has made for a tenant that left or is suspended, or for
// an object that is refused. The core decides which those are.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/internal/backoff"
)

// The built-in resources that roles make.
var (
	Deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	Services    = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	Pods        = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	Autoscalers = schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}
)

// Leftovers describes what a role makes in a tenant and Fission's own delete
// handlers can leave behind.
type Leftovers struct {
	Resources []schema.GroupVersionResource
	Selector  string
	Ours      func(metav1.ObjectMeta) bool
	// HandledOnRemoval is set where those handlers miss nothing while the role runs.
	HandledOnRemoval bool
	// MadeFor says whether a leftover serves the object of this UID, whose kind is Owner.
	Owner   string
	MadeFor func(metav1.ObjectMeta, types.UID) bool
	// Finalizer is the one that the role puts on the functions of static namespaces, if any.
	Finalizer string
}

const (
	// concurrentRefusals bounds the sweeps that follow when a rule is tightened.
	concurrentRefusals = 4
	// catchUpTimeout bounds how long former tenants can keep a role from the present ones.
	catchUpTimeout = 10 * time.Second
)

type cleaner struct {
	*bundle.Runtime
	of           Leftovers
	refusalSlots chan struct{}
}

// Add makes a role delete its leftovers.
func Add(r *bundle.Runtime, of Leftovers) {
	c := &cleaner{r, of, make(chan struct{}, concurrentRefusals)}
	hooks := bundle.Hooks{Synced: c.catchUp, Updated: c.sweepIfSuspended, Refused: c.sweepRefused}
	if !of.HandledOnRemoval {
		hooks.Removed = c.sweeperOfFormer().sweep
	}
	r.Add(hooks)
}

// sweeperOfFormer spares a working namespace, which holds the pods of the default
// namespace whatever its own label.
func (c *cleaner) sweeperOfFormer() sweeper {
	return sweeper{c.of, c.Metadata, c.Logger, "a former tenant", func(namespace string) bool {
		return !c.Manager.IsTenant(namespace) && !slices.Contains(bundle.WorkingNamespaces(), namespace)
	}}
}

// sweepIfSuspended also hears of a tenant that was suspended while the role was down. It
// spares the namespaces that hold the pods of another.
func (c *cleaner) sweepIfSuspended(ctx context.Context, tenant nswatch.NamespaceRecord) error {
	if !tenant.Suspended {
		return nil
	}
	spared := nswatch.ApplySnapshotOptions(nil, nswatch.WithBuilderNs(), nswatch.WithFunctionNs())
	s := sweeper{c.of, c.Metadata, c.Logger, "a suspended tenant", func(namespace string) bool {
		return c.IsSuspended(namespace) && (namespace == metav1.NamespaceDefault || !slices.Contains(spared, namespace))
	}}
	if err := s.sweep(ctx, tenant); err != nil {
		return err
	}
	return c.removeFinalizers(ctx, tenant.Name, "")
}

// sweepRefused deletes what was made for an object. Fission's delete handlers miss
// some of that, and all of it if the object was refused when the role started.
func (c *cleaner) sweepRefused(kind string, object metav1.Object) {
	if kind != c.of.Owner {
		return
	}
	name, uid, of := cache.MetaObjectToName(object), object.GetUID(), c.of
	of.Ours = func(leftover metav1.ObjectMeta) bool { return c.of.Ours(leftover) && of.MadeFor(leftover, uid) }
	s := sweeper{of, c.Metadata, c.Logger, "a refused " + kind, func(string) bool {
		_, served := c.Lookup(kind, name)
		return !served
	}}
	go func() {
		// By then the store has let go of the object, and work under way has landed.
		if !backoff.Sleep(c.Context, sweepGap) {
			return
		}
		refused := nswatch.NamespaceRecord{Name: name.Namespace, UpdatedAt: time.Now()}
		c.refusalSlots <- struct{}{}
		defer func() { <-c.refusalSlots }()
		what := fmt.Sprintf("delete the workloads of the refused %s %s", kind, name)
		// It fails only as the process ends.
		_ = c.RetryUntilDone(c.Context, what, func(ctx context.Context) error {
			err := s.sweep(ctx, refused)
			if err == nil && s.mayDelete(name.Namespace) {
				err = c.removeFinalizers(ctx, name.Namespace, name.Name)
			}
			if nswatch.IsFinal(err) {
				c.Logger.Warn("cannot "+what+"; delete them by hand", "error", err)
				return nil
			}
			return err
		})
	}()
}

// catchUp sweeps the tenants that left while the role was down. It runs before
// the role makes anything, so a tenant whose label returns meanwhile loses
// nothing that is not made again. A failure never stops the role.
func (c *cleaner) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	names, err := c.Manager.FormerTenants(ctx)
	if err != nil {
		c.Logger.Warn("cannot find the tenants that left while this role was down; restart it, or delete their workloads by hand", "error", err)
	}
	for _, name := range names {
		if _, failures := c.sweeperOfFormer().pass(ctx, name); len(failures) > 0 {
			c.Logger.Warn("cannot delete the workloads of a former tenant; delete them by hand", "namespace", name, "error", errors.Join(failures...))
		}
	}
}
