package compat_test

import (
	"reflect"
	"strings"
	"testing"

	"nswatch"
	"nswatch/informers"
)

// constants checks each one's type and value. The values are given in order, between spaces.
func constants[T ~string](t *testing.T, values string, got ...any) {
	t.Helper()
	var want []any
	for value := range strings.FieldsSeq(values) {
		want = append(want, T(value))
	}
	same(t, got, want)
}

func TestConstants(t *testing.T) {
	constants[string](t, "fission.io/managed true fission.io/managed=true provisioner",
		nswatch.ManagedNamespaceLabelKey, nswatch.ManagedNamespaceLabelValue, nswatch.ManagedNamespaceLabelSelector(), nswatch.ProvisionerSubscriber)
	constants[nswatch.NamespacePhase](t, "discovered registering active failed retained deregistering removed",
		nswatch.NamespacePhaseDiscovered, nswatch.NamespacePhaseRegistering, nswatch.NamespacePhaseActive, nswatch.NamespacePhaseFailed,
		nswatch.NamespacePhaseRetained, nswatch.NamespacePhaseDeregistering, nswatch.NamespacePhaseRemoved)
	constants[nswatch.NamespaceSource](t, "env watcher manual",
		nswatch.NamespaceSourceEnv, nswatch.NamespaceSourceWatcher, nswatch.NamespaceSourceManual)
	constants[nswatch.NamespaceRemovalStrategy](t, "track-only dispatch-remove",
		nswatch.NamespaceRemovalStrategyTrackOnly, nswatch.NamespaceRemovalStrategyDispatchRemove)
	constants[nswatch.RemovalReason](t, "unlabelled terminating deleted recreated manual",
		nswatch.ReasonUnlabelled, nswatch.ReasonTerminating, nswatch.ReasonDeleted, nswatch.ReasonRecreated, nswatch.ReasonManual)
	constants[nswatch.NamespaceEventType](t, "added resynced removed released",
		nswatch.NamespaceEventAdded, nswatch.NamespaceEventResynced, nswatch.NamespaceEventRemoved, nswatch.NamespaceEventReleased)
	constants[nswatch.SubscriberPhase](t, "waiting running confirmed retrying gave-up stuck released",
		nswatch.SubscriberWaiting, nswatch.SubscriberRunning, nswatch.SubscriberConfirmed, nswatch.SubscriberRetrying,
		nswatch.SubscriberGaveUp, nswatch.SubscriberStuck, nswatch.SubscriberReleased)
	constants[nswatch.Role](t, "executor router buildermgr timer kubewatcher kafka keda canaryconfig logger",
		nswatch.RoleExecutor, nswatch.RoleRouter, nswatch.RoleBuildermgr, nswatch.RoleTimer, nswatch.RoleKubewatcher,
		nswatch.RoleKafka, nswatch.RoleKeda, nswatch.RoleCanaryconfig, nswatch.RoleLogger)
	same(t, []any{informers.Cluster, informers.Namespaced}, []any{informers.Mode(0), informers.Mode(1)})
	same(t, reflect.TypeFor[informers.Mode]().Kind(), reflect.Int)
}

func TestJSONNames(t *testing.T) {
	for kind, names := range map[reflect.Type]string{
		reflect.TypeFor[nswatch.NamespaceRecord](): "Name=name UID=uid Phase=phase Sources=sources Labels=labels,omitempty " +
			"Reason=reason,omitempty UpdatedAt=updatedAt Subscribers=subscribers,omitempty",
		reflect.TypeFor[nswatch.SubscriberState](): "Subscriber=subscriber Tenant=tenant Phase=phase Failures=failures LastError=lastError,omitempty",
		reflect.TypeFor[nswatch.Status](): "Synced=synced Healthy=healthy Error=error,omitempty Staleness=stalenessNanos Relists=relists " +
			"Tenants=tenants Subscribers=subscribers Problems=problems",
		reflect.TypeFor[nswatch.SubscriberStatus](): "Name=name Delivered=delivered Failures=failures Queued=queued Running=running " +
			"Stuck=stuck Latency=latency LatencySum=latencySumNanos",
		reflect.TypeFor[nswatch.LatencyBucket](): "UpperBound=upperBoundNanos Count=count",
	} {
		for pair := range strings.FieldsSeq(names) {
			name, want, _ := strings.Cut(pair, "=")
			if field, _ := kind.FieldByName(name); field.Tag.Get("json") != want {
				t.Errorf("%v.%s is %q in JSON, want %q", kind, name, field.Tag.Get("json"), want)
			}
		}
	}
}
