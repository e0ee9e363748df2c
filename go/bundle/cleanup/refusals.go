package cleanup

import (
	"context"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch/internal/backoff"
)

type refusal struct{ kind, name string }

// sweepRefused deletes what was made for an object. Fission's delete handlers miss
// some of that, and all of it if the object was refused when the role started.
func (c *cleaner) sweepRefused(kind string, whole metav1.Object) {
	madeFor := c.of.madeFor[kind]
	if madeFor == nil {
		return
	}
	name := cache.MetaObjectToName(whole)
	object := &metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, UID: whole.GetUID()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refused[name.Namespace] == nil {
		c.refused[name.Namespace] = map[refusal]metav1.Object{}
	}
	c.refused[name.Namespace][refusal{kind, name.Name}] = object

	s := c.sweeper(name.Namespace, "a refused "+kind, func(string) bool { return !c.serves(kind, name) })
	s.picks = func(leftover metav1.Object) bool { return c.of.includes(leftover) && madeFor(leftover, object) }
	sweep := func(ctx context.Context) failures {
		failed := s.sweep(ctx)
		if len(failed) == 0 && kind == "Function" && s.mayDelete() {
			if err := c.removeFinalizers(ctx, name.Namespace, name.Name); err != nil {
				return failures{err}
			}
		}
		return failed
	}
	go func() {
		// By the first, the store has let go of the object.
		for _, delay := range []time.Duration{sweepGap, c.secondLook} {
			if backoff.Sleep(c.Context, delay) {
				c.inBackground(c.Context, fmt.Sprintf("delete the workloads of the refused %s %s", kind, name), sweep)
			}
		}
	}()
}

func (c *cleaner) serves(kind string, name cache.ObjectName) bool {
	_, isServed := c.Lookup(kind, name)
	return isServed
}

// checkRefusals fails for the workload of an object that is refused. Fission reads some objects past its caches.
func (c *cleaner) checkRefusals(workload metav1.Object) error {
	c.mu.Lock()
	all := maps.Clone(c.refused[workload.GetNamespace()])
	c.mu.Unlock()
	for refused, object := range all {
		if c.of.madeFor[refused.kind](workload, object) && !c.serves(refused.kind, cache.MetaObjectToName(object)) {
			return fmt.Errorf("the %s %s is refused, so it gets no pods: nswatch doctor says why", refused.kind, cache.MetaObjectToName(object))
		}
	}
	return nil
}

func (c *cleaner) forgetRefusals(namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.refused, namespace)
}
