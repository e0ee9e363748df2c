package router

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/internal/backoff"
)

const (
	featuresFile = "/etc/config/config.yaml"
	// A trigger often comes just before its function, so only one that lacks it at two looks is reported.
	lookEvery = 5 * time.Second
	// remindAfter outlasts an Event.
	remindAfter = 61 * time.Minute
)

type object interface {
	metav1.Object
	runtime.Object
}

// gate stands between all HTTPTriggers and Fission. It holds back those that would harm the
// router, and those whose route the core gives to another namespace.
type gate struct {
	role  *Router
	all   cache.SharedIndexInformer
	shown *shown
	woken chan struct{}

	changedMu sync.Mutex
	changed   map[cache.ObjectName]bool

	// Only the goroutine of run writes triggers and their fields, and it does so under mu.
	mu       sync.RWMutex
	triggers map[cache.ObjectName]*trigger

	record   *record
	features string
}

type trigger struct {
	source object
	spec   spec
	// fault is why it cannot work. If Fission refuses it too, it is shown, so that its status says so.
	fault     error
	isHarmful bool
	verdict   nswatch.RouteVerdict
	// shown is what Fission has of it, and from the source of that.
	shown, from object

	lackedFunction bool
	told           string
	toldAt         time.Time
}

func (t *trigger) isServed() bool {
	return !t.isHarmful && (t.verdict.Reason == "" || t.verdict.OnlyIngress)
}

func newGate(role *Router, all cache.SharedIndexInformer) *gate {
	g := &gate{role: role, all: all, woken: make(chan struct{}, 1), changed: map[cache.ObjectName]bool{}, triggers: map[cache.ObjectName]*trigger{}}
	g.shown = newShown(all.RunWithContext, g.run)
	// Only an informer that has stopped refuses a handler.
	_, _ = all.AddEventHandler(onChange(g.note))
	return g
}

func (g *gate) note(changed any) {
	if name, err := cache.DeletionHandlingObjectToName(changed); err == nil {
		g.changedMu.Lock()
		g.changed[name] = true
		g.changedMu.Unlock()
		g.wake()
	}
}

func (g *gate) wake() {
	if g != nil {
		select {
		case g.woken <- struct{}{}:
		default:
		}
	}
}

func (g *gate) run(ctx context.Context) {
	// The file is there only where Fission's chart has mounted it.
	features, _ := os.ReadFile(featuresFile)
	g.features = string(features)
	g.judge(ctx, nswatch.RouteNews{FollowSources: g.role.isUnsigned})
	backoff.Until(ctx, func() bool {
		functions := g.role.InformerOf(functionKind)
		return g.all.HasSynced() && (functions == nil || functions.HasSynced())
	})
	// The settings may have been read only since.
	if g.judge(ctx, nswatch.RouteNews{}); g.record != nil {
		g.record.await(ctx)
	}
	isComplete := g.hasEveryTenant()
	for _, first := range g.all.GetStore().List() {
		g.note(first)
	}
	looks := time.NewTicker(lookEvery)
	defer looks.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		g.round(ctx, isComplete)
		isComplete = false
		// A tenant that keeps editing gets at most half a core.
		backoff.Sleep(ctx, min(time.Since(began), 100*time.Millisecond))
		select {
		case <-g.woken:
		case <-looks.C:
			g.look()
		case <-ctx.Done():
		}
	}
}

func (g *gate) hasEveryTenant() bool {
	records, err := g.role.Manager.Records()
	return err == nil && g.role.Manager.Status().Healthy && !slices.ContainsFunc(records, func(tenant nswatch.NamespaceRecord) bool {
		return !tenant.IsTerminal() && g.role.Tenants.CheckSynced(tenant.Name) != nil
	})
}

// judge reports false if the core has ended.
func (g *gate) judge(ctx context.Context, news nswatch.RouteNews) ([]nswatch.RouteVerdict, bool) {
	news.Features = g.features
	news.Record, news.CanStore = g.record.read()
	answer, err := g.role.Manager.JudgeRoutes(news)
	if err != nil {
		if !errors.Is(err, nswatch.ErrClosed) && len(news.Triggers) > 0 {
			g.role.Logger.Error("cannot tell who owns the routes, so they stay as they are", "error", err)
		}
		return nil, false
	}
	if answer.Record != "" {
		g.record.store(ctx, answer.Record)
	}
	if answer.RecordIn != nil && g.record == nil {
		if g.record, err = followRecord(ctx, g.role, *answer.RecordIn, g.wake); err != nil {
			g.role.Logger.Error("cannot follow the record of who owns each route", "error", err)
		}
	}
	return answer.Verdicts, true
}

// round shows Fission what follows from the changes since the last.
func (g *gate) round(ctx context.Context, isComplete bool) {
	g.changedMu.Lock()
	changed := g.changed
	g.changed = map[cache.ObjectName]bool{}
	g.changedMu.Unlock()

	news, next := nswatch.RouteNews{Decide: true, Complete: isComplete}, map[cache.ObjectName]*trigger{}
	for name := range changed {
		next[name] = g.read(name, &news)
	}
	verdicts, isJudged := g.judge(ctx, news)
	if !isJudged {
		return
	}
	for _, verdict := range verdicts {
		name := cache.ObjectName(verdict.ObjectName)
		if next[name] == nil && g.triggers[name] == nil {
			continue
		}
		if next[name] == nil {
			known := *g.triggers[name]
			next[name] = &known
		}
		next[name].verdict = verdict
	}

	// What goes comes first, so that no table has both sides of a clash.
	var going, coming []watch.Event
	var withOtherIngress []object
	g.mu.Lock()
	for name, t := range next {
		before := g.triggers[name]
		if before == nil {
			before = &trigger{}
		}
		isKept := t != nil && t.isServed() && before.shown != nil && before.shown.GetUID() == t.source.GetUID()
		if before.shown != nil && !isKept {
			going = append(going, watch.Event{Type: watch.Deleted, Object: before.shown})
		}
		if t == nil {
			delete(g.triggers, name)
			continue
		}
		g.triggers[name] = t
		if !t.isServed() {
			t.shown, t.from = nil, nil
		} else if t.from != t.source {
			t.shown, t.from = t.forFission(), t.source
			kind := map[bool]watch.EventType{false: watch.Added, true: watch.Modified}[isKept]
			coming = append(coming, watch.Event{Type: kind, Object: t.shown})
		}
		if t.spec.asksForIngress() && (t.verdict.OnlyIngress != before.verdict.OnlyIngress || before.source == nil && !t.isServed()) {
			withOtherIngress = append(withOtherIngress, t.source)
		}
		g.report(t)
	}
	g.mu.Unlock()
	g.shown.show(ctx, append(going, coming...))
	for _, trigger := range withOtherIngress {
		g.role.reviewRouteObjects(triggerKind, trigger)
	}
}

// read returns a trigger's next state, or nil if it has gone, and adds to the news.
func (g *gate) read(name cache.ObjectName, news *nswatch.RouteNews) *trigger {
	cached, exists, _ := g.all.GetStore().GetByKey(name.String())
	t, known := &trigger{}, g.triggers[name]
	isSame := exists && known != nil && known.source.GetUID() == cached.(object).GetUID()
	if isSame {
		*t = *known
	} else if known != nil {
		news.Removed = append(news.Removed, nswatch.ObjectName(name))
	}
	if !exists {
		return nil
	}
	t.source = cached.(object)
	if generation := t.source.GetGeneration(); isSame && generation != 0 && generation == known.source.GetGeneration() {
		return t
	}
	encoded, err := bundle.Recovering(g.role.Logger, func() (json.RawMessage, error) { return g.inspect(t) })
	if t.isHarmful = err != nil; t.isHarmful {
		t.fault, t.verdict = err, nswatch.RouteVerdict{}
		news.Removed = append(news.Removed, nswatch.ObjectName(name))
		return t
	}
	metadata := map[string]any{"namespace": name.Namespace, "name": name.Name, "creationTimestamp": t.source.GetCreationTimestamp()}
	news.Triggers = append(news.Triggers, nswatch.RouteTrigger{
		Object: map[string]any{"metadata": metadata, "spec": encoded}, Works: t.fault == nil && g.missingFunction(t) == "",
	})
	return t
}

// inspect returns an error for a trigger that Fission must not see.
func (g *gate) inspect(t *trigger) (encoded json.RawMessage, err error) {
	if t.spec, encoded, err = specOf(t.source); err == nil {
		err = t.spec.checkSize()
	}
	if t.fault = nil; err != nil {
		return nil, err
	}
	if fissions := g.role.fissionsCheck.Load(); fissions != nil {
		if t.fault = (*fissions)(t.source); t.fault != nil {
			return encoded, nil
		}
	}
	if t.spec.functions() == nil {
		t.fault = fmt.Errorf("its functionref has the unknown type %q", t.spec.FunctionRef.Type)
	}
	return encoded, t.spec.check(g.role.config.Release)
}

func (t *trigger) forFission() object {
	if !t.spec.hidesHome() {
		return t.source
	}
	// Fission looks for a lone GET.
	edited := t.source.DeepCopyObject().(object)
	_ = json.Unmarshal([]byte(`{"spec": {"methods": ["GET", "GET"]}}`), edited) // Every release has that field.
	return edited
}

func (g *gate) missingFunction(t *trigger) string {
	for _, name := range t.spec.functions() {
		if _, exists := g.role.Lookup(functionKind, cache.NewObjectName(t.source.GetNamespace(), name)); !exists {
			return fmt.Sprintf("%q", name)
		}
	}
	return ""
}

// report tells a trigger's owner, once, why it is not served.
func (g *gate) report(t *trigger) {
	switch {
	case t.fault != nil:
		g.tell(t, "InvalidRoute", "The router skips this trigger, since "+t.fault.Error())
	case t.verdict.OnlyIngress:
		g.tell(t, "IngressRefused", "This trigger gets no Ingress or HTTPRoute, since "+t.verdict.Reason)
	case t.verdict.Reason != "":
		g.tell(t, "RouteRefused", "This trigger gets no route, since "+t.verdict.Reason)
	}
}

func (g *gate) tell(t *trigger, reason, message string) {
	if message != t.told || time.Since(t.toldAt) > remindAfter {
		t.told, t.toldAt = message, time.Now()
		g.role.Warn(triggerKind, t.source, reason, message)
	}
}

// look reports missing functions, and repeats what has expired. It writes only fields that no other goroutine reads.
func (g *gate) look() {
	for t := range maps.Values(g.triggers) {
		if g.report(t); t.fault != nil || t.verdict.Reason != "" {
			continue
		}
		missing := g.missingFunction(t)
		if missing != "" && t.lackedFunction {
			g.tell(t, "FunctionNotFound", "This trigger gets no route, since the function "+missing+" does not exist or is not served")
		}
		t.lackedFunction = missing != ""
	}
}

// has reports whether Fission's cache reflects all that is known of a namespace's triggers.
func (g *gate) has(namespace string) bool {
	if g == nil {
		return true
	}
	g.mu.RLock()
	defer g.mu.RUnlock()
	// The only error is an unknown index, and ours always have this one.
	all, _ := g.all.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	return !slices.ContainsFunc(all, func(source any) bool {
		name := cache.MetaObjectToName(source.(object))
		t := g.triggers[name]
		cached, isCached, _ := g.shown.GetStore().GetByKey(name.String())
		return t == nil || t.source.GetUID() != source.(object).GetUID() || isCached != (t.shown != nil) ||
			isCached && cached.(object).GetUID() != t.source.GetUID()
	})
}

func (g *gate) refusesIngress(name cache.ObjectName) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.triggers[name] != nil && g.triggers[name].verdict.Reason != ""
}

// lacksFunction is false for a trigger that has just gone.
func (g *gate) lacksFunction(name cache.ObjectName) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.triggers[name] != nil && g.missingFunction(g.triggers[name]) != ""
}

func (g *gate) hasHost(name cache.ObjectName) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.triggers[name] != nil && g.triggers[name].spec.Host != ""
}
