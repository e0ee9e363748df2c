package nswatch

import (
	"maps"
	"slices"
	"time"
)

// NamespacePhase says where a tenant is, in this process. More may follow.
type NamespacePhase string

// The phases of a tenant.
const (
	// NamespacePhaseDiscovered: labelled, but this role's rights do not hold yet.
	NamespacePhaseDiscovered NamespacePhase = "discovered"
	// NamespacePhaseRegistering: a subscriber has not confirmed yet.
	NamespacePhaseRegistering NamespacePhase = "registering"
	// NamespacePhaseActive: every subscriber has confirmed.
	NamespacePhaseActive NamespacePhase = "active"
	// NamespacePhaseFailed: a subscriber has failed or is stuck.
	NamespacePhaseFailed NamespacePhase = "failed"
	// NamespacePhaseRetained: the label went under track-only; still served.
	NamespacePhaseRetained NamespacePhase = "retained"
	// NamespacePhaseDeregistering: gone, but a subscriber has not let go yet.
	NamespacePhaseDeregistering NamespacePhase = "deregistering"
	// NamespacePhaseRemoved: gone, and every subscriber has let go.
	NamespacePhaseRemoved NamespacePhase = "removed"
)

// NamespaceSource is a reason for a namespace to be a tenant. It stays one
// while any source holds it.
type NamespaceSource string

// The sources of a tenant.
const (
	NamespaceSourceEnv     NamespaceSource = "env"
	NamespaceSourceWatcher NamespaceSource = "watcher"
	NamespaceSourceManual  NamespaceSource = "manual"
)

// NamespaceRemovalStrategy says what subscribers hear when a tenant goes.
type NamespaceRemovalStrategy string

// The removal strategies.
const (
	// NamespaceRemovalStrategyTrackOnly keeps serving an unlabelled tenant, and
	// only releases a deleted one.
	NamespaceRemovalStrategyTrackOnly NamespaceRemovalStrategy = "track-only"
	// NamespaceRemovalStrategyDispatchRemove removes, then releases, in both cases.
	NamespaceRemovalStrategyDispatchRemove NamespaceRemovalStrategy = "dispatch-remove"
	// NamespaceRemovalStrategyChart follows the chart's removal.strategy, also when
	// that changes. A chart that is absent, or is of release 0.1, means dispatch-remove.
	NamespaceRemovalStrategyChart NamespaceRemovalStrategy = "chart"
)

// RemovalReason says why a tenant went. More may follow.
type RemovalReason string

// The reasons for a removal.
const (
	ReasonUnlabelled  RemovalReason = "unlabelled"
	ReasonTerminating RemovalReason = "terminating"
	ReasonDeleted     RemovalReason = "deleted"
	ReasonRecreated   RemovalReason = "recreated"
	ReasonManual      RemovalReason = "manual"
)

// NamespaceEventType is the kind of a NamespaceEvent. More may follow.
type NamespaceEventType string

// The kinds of event.
const (
	NamespaceEventAdded    NamespaceEventType = "added"
	NamespaceEventResynced NamespaceEventType = "resynced"
	NamespaceEventRemoved  NamespaceEventType = "removed"
	// NamespaceEventReleased is a subscriber's last word on a tenant.
	NamespaceEventReleased NamespaceEventType = "released"
)

// NamespaceEvent is one delivery to one subscriber.
type NamespaceEvent struct {
	Type NamespaceEventType
	// Record is the tenant as this delivery sees it. Its Subscribers are not set.
	Record NamespaceRecord
	// Time is when this process saw the change.
	Time time.Time
	// Attempt is 1 on the first try.
	Attempt int
}

// SubscriberPhase says where one subscriber is with one tenant.
type SubscriberPhase string

// The phases of a subscriber.
const (
	SubscriberWaiting   SubscriberPhase = "waiting"
	SubscriberRunning   SubscriberPhase = "running"
	SubscriberConfirmed SubscriberPhase = "confirmed"
	SubscriberRetrying  SubscriberPhase = "retrying"
	SubscriberGaveUp    SubscriberPhase = "gave-up"
	SubscriberStuck     SubscriberPhase = "stuck"
	SubscriberReleased  SubscriberPhase = "released"
)

// SubscriberState is one subscriber's standing with one tenant.
type SubscriberState struct {
	Subscriber string          `json:"subscriber"`
	Tenant     string          `json:"tenant"`
	Phase      SubscriberPhase `json:"phase"`
	// Failures counts the failed tries of the current delivery.
	Failures  int    `json:"failures"`
	LastError string `json:"lastError,omitempty"`
}

// NamespaceRecord is what a manager knows of one tenant.
type NamespaceRecord struct {
	Name string `json:"name"`
	// UID is empty for a static or manual tenant that was never seen labelled.
	UID     string            `json:"uid"`
	Phase   NamespacePhase    `json:"phase"`
	Sources []NamespaceSource `json:"sources"`
	// Labels is empty unless Options.KeepLabels names the labels to keep, or is AllLabels.
	// A static or manual tenant has none while it lacks the tenants' label.
	Labels map[string]string `json:"labels,omitempty"`
	// Plan is the value of PlanLabelKey, or empty.
	Plan string `json:"plan,omitempty"`
	// Suspended says that SuspendedLabelKey is set. A suspended tenant is still a tenant.
	Suspended bool `json:"suspended,omitempty"`
	// Reason is set once the tenant is retained, leaving or gone.
	Reason      RemovalReason     `json:"reason,omitempty"`
	UpdatedAt   time.Time         `json:"updatedAt"`
	Subscribers []SubscriberState `json:"subscribers,omitempty"`
}

// Clone returns a copy that shares no memory with r.
func (r NamespaceRecord) Clone() NamespaceRecord {
	r.Sources = slices.Clone(r.Sources)
	r.Labels = maps.Clone(r.Labels)
	r.Subscribers = slices.Clone(r.Subscribers)
	return r
}

// IsActive reports whether every subscriber has confirmed the tenant and still
// serves it, which is also so for a retained one.
func (r NamespaceRecord) IsActive() bool {
	return r.Phase == NamespacePhaseActive || r.Phase == NamespacePhaseRetained
}

// IsTerminal reports whether nothing more will happen to this tenant. A failed
// tenant is not terminal: it is retried, or can be resynced.
func (r NamespaceRecord) IsTerminal() bool { return r.Phase == NamespacePhaseRemoved }

// HasSource reports whether source holds the tenant.
func (r NamespaceRecord) HasSource(source NamespaceSource) bool {
	return slices.Contains(r.Sources, source)
}
