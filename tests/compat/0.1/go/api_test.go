// Package compat_test is a user of release 0.1. It is frozen: if it stops
// compiling or passing, so has somebody's program. Fix the library, not this.
package compat_test

import (
	"context"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	stock "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/fission"
	"nswatch/fission/buildermgr"
	"nswatch/fission/executor"
	"nswatch/fission/logging"
	"nswatch/fission/router"
	"nswatch/informers"
	"nswatch/native"
	"nswatch/nswatchtest"
	"nswatch/observe"
)

// This file is checked by the compiler alone.

// are compiles only if each value can be assigned to a T. With pointers, that pins the exact type.
func are[T any](...T) {}

type (
	handler = func(context.Context, nswatch.NamespaceRecord) error
	hook    = func(context.Context, string) error
)

type tenants interface {
	IsTenant(string) bool
	Snapshot() []string
	SnapshotWithOptions(...nswatch.SnapshotOption) []string
}

type manager interface {
	tenants
	Subscribe(string, nswatch.NamespaceSubscriber, ...nswatch.SubscribeOption) (nswatch.Subscription, error)
	Bootstrap(context.Context, ...string) error
	AddNamespace(string) (bool, error)
	DispatchAdd(context.Context, string) error
	DispatchRemove(context.Context, string) error
	DispatchResync(context.Context, string) error
	Record(string) (nswatch.NamespaceRecord, error)
	Records() ([]nswatch.NamespaceRecord, error)
	Status() nswatch.Status
	WaitSynced(context.Context) error
	WaitHealthy(context.Context) error
	WaitSettled(context.Context) error
	EnsureNamespaceSA(context.Context, string) error
	Close() error
	Done() <-chan struct{}
}

type subscriber interface {
	OnNamespaceAdd(context.Context, nswatch.NamespaceRecord) error
	OnNamespaceRemove(context.Context, nswatch.NamespaceRecord) error
	OnNamespaceResync(context.Context, nswatch.NamespaceRecord) error
}

type eventSubscriber interface {
	subscriber
	OnNamespaceEvent(context.Context, nswatch.NamespaceEvent) error
}

type subscription interface {
	Unsubscribe()
	Done() <-chan struct{}
}

// Each interface fits its copy both ways, so it can neither lose a method nor gain one.
var (
	_ tenants                          = nswatch.Tenants(nil)
	_ nswatch.Tenants                  = tenants(nil)
	_ manager                          = nswatch.NamespaceManager(nil)
	_ nswatch.NamespaceManager         = manager(nil)
	_ subscriber                       = nswatch.NamespaceSubscriber(nil)
	_ nswatch.NamespaceSubscriber      = subscriber(nil)
	_ eventSubscriber                  = nswatch.NamespaceEventSubscriber(nil)
	_ nswatch.NamespaceEventSubscriber = eventSubscriber(nil)
	_ subscription                     = nswatch.Subscription(nil)
	_ nswatch.Subscription             = subscription(nil)
)

// These are untyped, so they fit a user's own string type.
type text string

var _ = []text{nswatch.ManagedNamespaceLabelKey, nswatch.ManagedNamespaceLabelValue, nswatch.ProvisionerSubscriber, native.ArchiveID}

func _(o nswatch.Options, named nswatch.NamedSubscriber, config nswatch.ManagedNamespaceWatcherConfig) {
	are[**rest.Config](&o.RESTConfig, &config.RESTConfig)
	are[*string](&o.Kubeconfig, &o.Context, &o.Selector, &o.FissionNamespace, &o.Component, &named.Name)
	are[*[]byte](&o.KubeconfigData, &o.Profile)
	are[*bool](&o.InCluster, &o.IgnoreEnv, &o.Provision)
	are[*[]string](&o.KeepLabels, &o.StaticNamespaces)
	are[*nswatch.NamespaceRemovalStrategy](&o.RemovalStrategy)
	are[*nswatch.Role](&o.WaitForRole)
	are[*time.Duration](&o.StaleAfter)
	are[*int](&o.MaxTenants)
	are[**slog.Logger](&o.Logger)
	are[*nswatch.NamespaceSubscriber](&named.Subscriber)
	are[*[]nswatch.SubscribeOption](&named.Options)
	are[*nswatch.Options](&config.Options)
	are[*nswatch.NamespaceRemovalStrategy](&config.RemovalStrategy)
	are[*[]nswatch.NamedSubscriber](&config.Subscribers)
	// A literal cannot name a promoted field, so this one is the struct's own.
	_ = nswatch.ManagedNamespaceWatcherConfig{RemovalStrategy: ""}
}

func _(r nswatch.NamespaceRecord, e nswatch.NamespaceEvent, state nswatch.SubscriberState) {
	are[*string](&r.Name, &r.UID, &state.Subscriber, &state.Tenant, &state.LastError)
	are[*nswatch.NamespacePhase](&r.Phase)
	are[*[]nswatch.NamespaceSource](&r.Sources)
	are[*map[string]string](&r.Labels)
	are[*nswatch.RemovalReason](&r.Reason)
	are[*time.Time](&r.UpdatedAt, &e.Time)
	are[*[]nswatch.SubscriberState](&r.Subscribers)
	are[*nswatch.NamespaceEventType](&e.Type)
	are[*nswatch.NamespaceRecord](&e.Record)
	are[*int](&e.Attempt, &state.Failures)
	are[*nswatch.SubscriberPhase](&state.Phase)
	are[func(nswatch.NamespaceRecord) nswatch.NamespaceRecord](nswatch.NamespaceRecord.Clone)
	are[func(nswatch.NamespaceRecord) bool](nswatch.NamespaceRecord.IsActive, nswatch.NamespaceRecord.IsTerminal)
	are[func(nswatch.NamespaceRecord, nswatch.NamespaceSource) bool](nswatch.NamespaceRecord.HasSource)
}

func _(s nswatch.Status, one nswatch.SubscriberStatus, bucket nswatch.LatencyBucket) {
	are[*bool](&s.Synced, &s.Healthy)
	are[*string](&s.Error, &one.Name)
	are[*time.Duration](&s.Staleness, &one.LatencySum, &bucket.UpperBound)
	are[*uint64](&s.Relists, &one.Delivered, &one.Failures, &bucket.Count)
	are[*map[nswatch.NamespacePhase]int](&s.Tenants)
	are[*[]nswatch.SubscriberStatus](&s.Subscribers)
	are[*[]nswatch.SubscriberState](&s.Problems)
	are[*int](&one.Queued, &one.Running, &one.Stuck)
	are[*[]nswatch.LatencyBucket](&one.Latency)
}

func _(f nswatch.Funcs, o nswatch.SubscribeOptions) {
	are[eventSubscriber](f)
	are[*handler](new(nswatch.HandlerFunc), &f.AddFunc, &f.RemoveFunc, &f.ResyncFunc, &f.ReleaseFunc)
	are[*func(context.Context, nswatch.NamespaceEvent) error](&f.EventFunc)
	are[*[]string](&o.After)
	are[*int](&o.Concurrency)
	are[*time.Duration](&o.StuckAfter, &o.RetryMin, &o.RetryMax)
	are[nswatch.SubscribeOption](func(*nswatch.SubscribeOptions) {})
	are[func(...string) nswatch.SubscribeOption](nswatch.After)
	are[func(int) nswatch.SubscribeOption](nswatch.WithConcurrency)
	are[func(time.Duration) nswatch.SubscribeOption](nswatch.WithStuckAfter)
	are[func(time.Duration, time.Duration) nswatch.SubscribeOption](nswatch.WithRetry)
}

func _() {
	are[*error](&nswatch.ErrInvalidArgument, &nswatch.ErrConfig, &nswatch.ErrClosed, &nswatch.ErrNotFound, &nswatch.ErrConflict,
		&nswatch.ErrLimit, &nswatch.ErrCluster, &nswatch.ErrRefused, &nswatch.ErrDelivery, &nswatch.ErrPanic)
	are[func(error) error](nswatch.Final)
	are[func(error) bool](nswatch.IsFinal)
	are[func() string](nswatch.ManagedNamespaceLabelSelector)
	are[func(map[string]string) bool](nswatch.IsManagedNamespace)
	are[nswatch.SnapshotOption](func() string { return "" })
	are[func() nswatch.SnapshotOption](nswatch.WithBuilderNs, nswatch.WithFunctionNs, nswatch.WithDefaultNs)
	are[func([]string, ...nswatch.SnapshotOption) []string](nswatch.ApplySnapshotOptions)

	are[func(nswatch.Options) (nswatch.NamespaceManager, error)](native.Open)
	are[func(nswatch.Options) (nswatch.NamespaceManager, func([]byte) error, error)](native.OpenInjected)
	are[func(context.Context, nswatch.ManagedNamespaceWatcherConfig) (nswatch.NamespaceManager, error)](native.RunManagedNamespaceWatcher)
	are[func() string](native.Version)

	are[func(nswatch.NamespaceManager) http.Handler](observe.Handler)
	are[func(nswatch.NamespaceManager) prometheus.Collector](observe.NewCollector)
}

func _(m *nswatchtest.Manager) {
	are[func(testing.TB, nswatch.Options) *nswatchtest.Manager](nswatchtest.New)
	are[func(testing.TB, kubernetes.Interface, nswatch.Options) *nswatchtest.Manager](nswatchtest.NewFromClient)
	are[manager](m)
	are[*nswatch.NamespaceManager](&m.NamespaceManager)
	are[func(string)](m.Label, m.Unlabel, m.Terminate, m.Delete, m.Recreate, m.Grant, m.Outage)
	are[func(...string)](m.List)
	are[func(*corev1.Namespace)](m.Apply)
	are[func() []string](m.Ensured)
}

func _(o fission.Options, hooks fission.Hooks, e executor.Config, r router.Config, b buildermgr.Config) {
	are[*hook](new(fission.Hook), &hooks.Add, &hooks.Remove, &e.EnsureNamespaceSA)
	are[*nswatch.Options](&o.Options)
	are[**rest.Config](&o.RESTConfig)
	are[*bool](&o.SkipRoleWait, &e.SkipProvisioning)
	are[*fission.Hooks](&e.Resolver, &r.Resolver, &r.Triggers, &b.Resolver, &b.Environments, &b.Packages)
	are[*map[string]fission.Hooks](&e.Types)
	are[func(executor.Config) nswatch.NamespaceSubscriber](executor.NewNamespaceSubscriber)
	are[func(router.Config) nswatch.NamespaceSubscriber](router.NewNamespaceSubscriber)
	are[func(buildermgr.Config) nswatch.NamespaceSubscriber](buildermgr.NewNamespaceSubscriber)
	are[func(context.Context, fission.Options, executor.Config) (nswatch.NamespaceManager, error)](executor.StartNSWatcher)
	are[func(context.Context, fission.Options, router.Config) (nswatch.NamespaceManager, error)](router.StartNSWatcher)
	are[func(context.Context, fission.Options, buildermgr.Config) (nswatch.NamespaceManager, error)](buildermgr.StartNSWatcher)
	are[func(logr.Logger) *slog.Logger](logging.FromLogr)
	are[func(*zap.Logger) *slog.Logger](logging.FromZap)
}

func _(o informers.Options, s *informers.Scope) {
	are[*informers.Mode](&o.Mode)
	are[*time.Duration](&o.Resync)
	are[*cache.Indexers](&o.Indexers)
	are[*func(*metav1.ListOptions)](&o.Tweak)
	are[*[]string](&o.AlsoNamespaces)
	are[informers.Source](func(string) cache.ListerWatcher { return nil })
	are[func(any, runtime.Object) (informers.Source, error)](informers.FromClientset)
	are[func(*informers.Scope, informers.Source, runtime.Object, informers.Options) cache.SharedIndexInformer](informers.New)
	are[func(kubernetes.Interface, *informers.Scope, informers.Options) stock.SharedInformerFactory](informers.NewSharedInformerFactoryForNamespaces)
	are[func(nswatch.NamespaceManager, ...nswatch.SubscribeOption) *informers.Scope](informers.Follow)
	are[func(...string) *informers.Scope](informers.Namespaces)
	are[func(string)](s.Add, s.Remove)
	are[func(string) bool](s.Has)
	are[func() error](s.Err)
	are[func()](s.Stop)
	are[func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer](s.NewInformer)
}
