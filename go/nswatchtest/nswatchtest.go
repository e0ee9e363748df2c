// Package nswatchtest runs the real core with no cluster, for your own tests.
//
// Feed it by hand with New, or from any kubernetes.Interface, client-go's fake
// included, with NewFromClient.
package nswatchtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
	"nswatch/native"
)

const patience = time.Minute

// Manager is a manager whose cluster the test plays.
//
// The methods that play it return once deliveries have settled, and fail the
// test on an error, so call them from the test's own goroutine. A handler that
// blocks keeps them waiting until it is reported stuck.
type Manager struct {
	nswatch.NamespaceManager
	// With no cluster no token can be reviewed, so a call that needs one gets 401 or 503.
	nswatch.CallAdmitter
	nswatch.TriggerCallPreparer
	nswatch.ObjectChecker
	nswatch.FeatureAnnouncer
	nswatch.Biller
	nswatch.ResourceBiller
	nswatch.FormerTenantLister
	nswatch.PodKeys
	nswatch.ArchiveJudge
	nswatch.TimeLimiter
	nswatch.TenantLimiter
	nswatch.RouteJudge
	nswatch.CustomerAdmitter
	nswatch.TokenRecognizer

	t        testing.TB
	inject   func([]byte) error
	selector labels.Selector

	mu         sync.Mutex
	namespaces map[string]*corev1.Namespace
	created    int
	ensured    []string
	hasMatched bool
}

// New opens a manager that closes with the test. It is not synced before List.
//
// The options that name a cluster are ignored, and so is the environment. With
// Provision, a subscriber that confirms at once stands in for the provisioner.
// With WaitForRole, a labelled tenant waits for Grant. Logs go to the test's
// output unless a Logger is set.
func New(t testing.TB, options nswatch.Options) *Manager {
	t.Helper()
	provision := options.Provision
	options.IgnoreEnv, options.Provision = true, false
	if options.Logger == nil {
		options.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	core, inject, err := native.OpenInjected(options)
	if err != nil {
		t.Fatalf("nswatchtest: %v", err)
	}
	t.Cleanup(func() {
		_ = core.Close()
		select {
		case <-core.Done():
		case <-time.After(patience):
			t.Errorf("nswatchtest: a handler is still running %v after its context ended", patience)
		}
	})
	m := &Manager{
		NamespaceManager:    core,
		CallAdmitter:        core.(nswatch.CallAdmitter),
		TriggerCallPreparer: core.(nswatch.TriggerCallPreparer),
		ObjectChecker:       core.(nswatch.ObjectChecker),
		FeatureAnnouncer:    core.(nswatch.FeatureAnnouncer),
		Biller:              core.(nswatch.Biller),
		CustomerAdmitter:    core.(nswatch.CustomerAdmitter),
		TokenRecognizer:     core.(nswatch.TokenRecognizer),
		ResourceBiller:      core.(nswatch.ResourceBiller),
		FormerTenantLister:  core.(nswatch.FormerTenantLister),
		PodKeys:             core.(nswatch.PodKeys),
		ArchiveJudge:        core.(nswatch.ArchiveJudge),
		TimeLimiter:         core.(nswatch.TimeLimiter),
		TenantLimiter:       core.(nswatch.TenantLimiter),
		RouteJudge:          core.(nswatch.RouteJudge),
		t:                   t,
		inject:              inject,
		namespaces:          map[string]*corev1.Namespace{},
	}
	m.selector, err = labels.Parse(cmp.Or(options.Selector, nswatch.ManagedNamespaceLabelSelector()))
	m.check(err)
	if options.Selector != "" {
		t.Cleanup(m.warnIfNothingMatched)
	}
	if provision {
		_, err := m.Subscribe(nswatch.ProvisionerSubscriber, nswatch.Funcs{})
		m.check(err)
	}
	return m
}

// List says that these are all the namespaces, and that each is labelled. The
// manager is then synced and healthy.
func (m *Manager) List(names ...string) {
	m.t.Helper()
	items := make([]*corev1.Namespace, len(names))
	for i, name := range names {
		items[i] = m.label(name)
	}
	m.mu.Lock()
	clear(m.namespaces)
	for _, item := range items {
		m.namespaces[item.Name] = item.DeepCopy()
	}
	m.mu.Unlock()
	m.play("LIST", "items", items)
}

// Label gives a namespace the labels that Options.Selector asks for, and creates it if need be.
func (m *Manager) Label(name string) {
	m.t.Helper()
	m.play("MODIFIED", "object", m.label(name))
}

// Unlabel takes those labels off a namespace.
func (m *Manager) Unlabel(name string) {
	m.t.Helper()
	m.play("MODIFIED", "object", m.unlabel(name))
}

// SetPlan gives a namespace a plan, or with "" none.
func (m *Manager) SetPlan(name, plan string) {
	m.t.Helper()
	m.setLabel(name, nswatch.PlanLabelKey, plan)
}

// Suspend suspends a tenant.
func (m *Manager) Suspend(name string) {
	m.t.Helper()
	m.setLabel(name, nswatch.SuspendedLabelKey, "true")
}

// Resume ends a tenant's suspension.
func (m *Manager) Resume(name string) {
	m.t.Helper()
	m.setLabel(name, nswatch.SuspendedLabelKey, "")
}

// Settings says what the chart's settings.json now holds, such as
// {"plans": {"small": {"concurrentCalls": 1}}}. What is left out is off.
func (m *Manager) Settings(settingsJSON string) {
	m.t.Helper()
	m.play("SETTINGS", "settings", json.RawMessage(settingsJSON))
}

// Terminate begins a namespace's deletion.
func (m *Manager) Terminate(name string) {
	m.t.Helper()
	m.play("MODIFIED", "object", m.edit(name, func(namespace *corev1.Namespace) {
		namespace.DeletionTimestamp = &metav1.Time{Time: time.Now()}
	}))
}

// Delete ends a namespace.
func (m *Manager) Delete(name string) {
	m.t.Helper()
	m.play("DELETED", "object", m.forget(name))
}

// Recreate replaces a namespace with a labelled one of another UID, as a
// manager sees it after an outage.
func (m *Manager) Recreate(name string) {
	m.t.Helper()
	m.forget(name)
	m.Label(name)
}

// Apply says that a namespace is now so. One without a UID keeps its earlier one, or gets one.
func (m *Manager) Apply(namespace *corev1.Namespace) {
	m.t.Helper()
	m.play("MODIFIED", "object", m.store(namespace))
}

// Grant says that the role of Options.WaitForRole has its rights in a namespace.
func (m *Manager) Grant(name string) {
	m.t.Helper()
	m.play("GRANTED", "object", m.edit(name, func(*corev1.Namespace) {}))
}

// Outage makes the manager unhealthy, for this reason, until the next List.
func (m *Manager) Outage(message string) {
	m.t.Helper()
	m.play("OUTAGE", "message", message)
}

// EnsureNamespaceSA writes nothing. It notes the call for Ensured.
func (m *Manager) EnsureNamespaceSA(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ensured = append(m.ensured, name)
	return nil
}

// Ensured returns the names that EnsureNamespaceSA was called with, in order.
func (m *Manager) Ensured() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.ensured)
}

// setLabel takes the label off if value is "".
func (m *Manager) setLabel(name, key, value string) {
	m.t.Helper()
	m.play("MODIFIED", "object", m.edit(name, func(namespace *corev1.Namespace) {
		if delete(namespace.Labels, key); value != "" {
			metav1.SetMetaDataLabel(&namespace.ObjectMeta, key, value)
		}
	}))
}

// edit changes a namespace, creating it first if need be, and returns a copy.
func (m *Manager) edit(name string, change func(*corev1.Namespace)) *corev1.Namespace {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.namespaces[name] == nil {
		m.created++
		uid := types.UID(fmt.Sprintf("uid-%d", m.created))
		m.namespaces[name] = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid}}
	}
	change(m.namespaces[name])
	m.hasMatched = m.hasMatched || m.matches(m.namespaces[name])
	return m.namespaces[name].DeepCopy()
}

func (m *Manager) store(namespace *corev1.Namespace) *corev1.Namespace {
	return m.edit(namespace.Name, func(known *corev1.Namespace) {
		known.Labels, known.DeletionTimestamp = maps.Clone(namespace.Labels), namespace.DeletionTimestamp
		if namespace.UID != "" {
			known.UID = namespace.UID
		}
	})
}

func (m *Manager) forget(name string) *corev1.Namespace {
	namespace := m.edit(name, func(*corev1.Namespace) {})
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.namespaces, name)
	return namespace
}

func (m *Manager) send(kind, key string, value any) error {
	observation, err := json.Marshal(map[string]any{"type": kind, key: value})
	if err != nil {
		return err
	}
	return m.inject(observation)
}

func (m *Manager) play(kind, key string, value any) {
	m.t.Helper()
	m.check(m.send(kind, key, value))
	m.settle()
}

func (m *Manager) settle() {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	m.check(m.WaitSettled(ctx))
}

func (m *Manager) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("nswatchtest: %v", err)
	}
}
