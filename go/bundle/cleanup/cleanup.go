// Package cleanup ends what a role has made for a tenant that left or is suspended, or for
// an object that is refused. The core decides which those are.
package cleanup

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch/bundle"
	"nswatch/internal/backoff"
)

const (
	// backgroundSweeps bounds those that follow when a rule is tightened, or many tenants go.
	backgroundSweeps = 4
	// catchUpTimeout bounds how long former tenants can keep a role from the present ones.
	catchUpTimeout = 10 * time.Second
	// By secondLook every role that runs has swept, and Fission has forgotten the environments that it had cached.
	secondLook = 10 * time.Second
	// An API server that is starting refuses everybody, so an early 403 proves nothing.
	refusalIsFinalAfter = time.Minute
)

type cleaner struct {
	*bundle.Runtime
	of         Leftovers
	slots      chan struct{}
	secondLook time.Duration

	mu sync.Mutex
	// stopping has the tenants whose pods may still be ending.
	stopping map[string]*stop
	// refused is by namespace.
	refused map[string]map[refusal]metav1.Object
}

type stop struct{ cancel context.CancelFunc }

// Add makes a role's workloads stoppable, and stops them.
func Add(r *bundle.Runtime, of Leftovers) { add(r, of) }

func add(r *bundle.Runtime, of Leftovers) *cleaner {
	c := &cleaner{Runtime: r, of: of, slots: make(chan struct{}, backgroundSweeps), secondLook: secondLook,
		stopping: map[string]*stop{}, refused: map[string]map[refusal]metav1.Object{}}
	r.Add(bundle.Hooks{Synced: c.catchUp, Updated: c.updated, Removed: c.removed, Refused: c.sweepRefused, Deploying: c.bound})
	return c
}

// isFormer spares a working namespace, which holds the pods of the default namespace whatever its own label.
func (c *cleaner) isFormer(namespace string) bool {
	return !c.Manager.IsTenant(namespace) && !slices.Contains(bundle.WorkingNamespaces(), namespace)
}

// isHalted spares the namespaces that hold the pods of another.
func (c *cleaner) isHalted(namespace string) bool {
	spared := nswatch.ApplySnapshotOptions(nil, nswatch.WithBuilderNs(), nswatch.WithFunctionNs())
	return c.IsSuspended(namespace) && (namespace == metav1.NamespaceDefault || !slices.Contains(spared, namespace))
}

func (c *cleaner) sweeper(namespace, whose string, isStopped func(namespace string) bool) sweeper {
	return sweeper{c.Runtime, namespace, whose, c.of.besides, c.of.includes, func() bool { return isStopped(namespace) }, false}
}

// updated also hears of a tenant that was suspended while the role was down. Such a
// tenant keeps its bindings, so a refusal is never final.
func (c *cleaner) updated(ctx context.Context, tenant nswatch.NamespaceRecord) error {
	if !tenant.Suspended {
		c.makeRoom(ctx, tenant.Name)
		return nil
	}
	s := c.sweeper(tenant.Name, "a suspended tenant", c.isHalted)
	c.lookAgainLater(s)
	if err := sweepTwice(ctx, s).err(); err != nil {
		return err
	}
	return c.removeFinalizers(ctx, tenant.Name, "")
}

func (c *cleaner) removed(ctx context.Context, tenant nswatch.NamespaceRecord) error {
	c.forgetRefusals(tenant.Name)
	s := c.sweeper(tenant.Name, "a former tenant", c.isFormer)
	switch tenant.Reason {
	case nswatch.ReasonDeleted, nswatch.ReasonRecreated:
		return nil
	case nswatch.ReasonTerminating:
		// Kubernetes empties the namespace in a few seconds, our bindings too, but with each pod's own grace period.
		if _, failed := s.pass(ctx); !failed.areAllRefusals() {
			return failed.err()
		}
		return nil
	}
	c.lookAgainLater(s)
	failed := sweepTwice(ctx, s)
	if len(failed) > 0 && failed.areAllRefusals() && time.Since(tenant.UpdatedAt) >= refusalIsFinalAfter {
		// The bindings have gone, and will not come back.
		return nswatch.Final(failed.err())
	}
	return failed.err()
}

// sweepTwice waits even if the tenant is back already, so that Fission handles the deletes before the adds.
func sweepTwice(ctx context.Context, s sweeper) failures {
	_, failed := s.pass(ctx)
	if !backoff.Sleep(ctx, sweepGap) {
		return failures{ctx.Err()}
	}
	if len(failed) > 0 {
		return failed
	}
	return s.sweep(ctx)
}

// lookAgainLater ends the pods of the roles that are down too, while the bindings last.
func (c *cleaner) lookAgainLater(s sweeper) {
	ctx, cancel := context.WithCancel(c.Context)
	own := &stop{cancel}
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier := c.stopping[s.namespace]; earlier != nil {
		earlier.cancel()
	}
	c.stopping[s.namespace] = own
	s.picks = func(object metav1.Object) bool {
		// A newer one may be from a role that has seen the tenant return.
		return c.of.includes(object) || c.standsInFor(object) && time.Since(object.GetCreationTimestamp().Time) >= c.secondLook/2
	}
	go func() {
		defer cancel()
		if backoff.Sleep(ctx, c.secondLook) {
			c.inBackground(ctx, fmt.Sprintf("delete the workloads of %s, %s", s.whose, s.namespace), s.sweep)
			limits, _ := c.Manager.TimeLimits() // It fails only as the process ends.
			backoff.Sleep(ctx, limits.Stop)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.stopping[s.namespace] == own {
			delete(c.stopping, s.namespace)
		}
	}()
}

func (c *cleaner) standsInFor(object metav1.Object) bool {
	return slices.ContainsFunc(c.of.standsInFor, func(other Leftovers) bool { return other.includes(object) })
}

// inBackground tries until the step works, or the role has no right to do it.
func (c *cleaner) inBackground(ctx context.Context, what string, step func(context.Context) failures) {
	// It fails only once ctx has ended.
	_ = c.RetryUntilDone(ctx, what, func(ctx context.Context) error {
		c.slots <- struct{}{}
		defer func() { <-c.slots }()
		failed := step(ctx)
		if len(failed) > 0 && failed.areAllRefusals() {
			c.Logger.Info("may not "+what+"; nswatch doctor shows whether any are left", "error", failed.err())
			return nil
		}
		return failed.err()
	})
}

// makeRoom takes the ending pods of a tenant that is back out of its quota, which would refuse
// the new ones. Their kubelets still end them, within the grace period that they were made with.
func (c *cleaner) makeRoom(ctx context.Context, namespace string) {
	c.mu.Lock()
	earlier := c.stopping[namespace]
	delete(c.stopping, namespace)
	c.mu.Unlock()
	if earlier == nil {
		return
	}
	earlier.cancel()
	pods, err := c.Metadata.Resource(Pods).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: MadeByLabel + "=" + string(c.of.role)})
	if err == nil {
		var ending []leftover
		for i := range pods.Items {
			if pod := &pods.Items[i]; pod.DeletionTimestamp != nil {
				ending = append(ending, leftover{Pods, pod})
			}
		}
		_, failed := c.sweeper(namespace, "", c.Manager.IsTenant).deleteAll(ctx, ending, 0)
		err = failed.err()
	}
	if err != nil {
		c.Logger.Warn("a tenant's old pods may fill its quota until they have ended", "namespace", namespace, "error", err)
	}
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
		s := c.sweeper(name, "a former tenant", c.isFormer)
		c.lookAgainLater(s)
		if _, failed := s.pass(ctx); len(failed) > 0 {
			c.Logger.Warn("cannot delete the workloads of a former tenant; trying again soon", "namespace", name, "error", failed.err())
		}
	}
}
