package nswatch

import (
	"context"
	"time"
)

// BillingEventType is the CloudEvents type of a BillingEvent. More may follow.
type BillingEventType string

// The types of billing event.
const (
	// BillingUsage holds the calls of one function in one interval.
	BillingUsage BillingEventType = "io.fission.nswatch.usage"
	// BillingResources holds the pods, builds or storage of one function or environment in one interval.
	BillingResources   BillingEventType = "io.fission.nswatch.resources"
	BillingJoined      BillingEventType = "io.fission.nswatch.tenant.joined"
	BillingPlanChanged BillingEventType = "io.fission.nswatch.tenant.plan-changed"
	BillingSuspended   BillingEventType = "io.fission.nswatch.tenant.suspended"
	BillingResumed     BillingEventType = "io.fission.nswatch.tenant.resumed"
	BillingLeft        BillingEventType = "io.fission.nswatch.tenant.left"
)

// BillingEvent is a CloudEvent, and has the JSON form of one. It may come more
// than once, always with the same ID.
type BillingEvent struct {
	SpecVersion string           `json:"specversion"`
	ID          string           `json:"id"`
	Source      string           `json:"source"`
	Type        BillingEventType `json:"type"`
	// Subject is the Namespace's annotation nswatch.fission.io/customer, or else its UID.
	Subject string      `json:"subject"`
	Time    time.Time   `json:"time"`
	Data    BillingData `json:"data"`
}

// BillingData is what a BillingEvent says.
type BillingData struct {
	Tenant string `json:"tenant"`
	UID    string `json:"uid"`
	Plan   string `json:"plan"`

	// These are set on the events of a tenant's life.
	Suspended bool          `json:"suspended,omitempty"`
	Reason    RemovalReason `json:"reason,omitempty"`
	// Listed marks a BillingJoined for a tenant that was there when the process started.
	Listed bool `json:"listed,omitempty"`

	// These are set on BillingUsage, and the first three on BillingResources too.
	Function   string    `json:"function,omitempty"`
	Start      time.Time `json:"start,omitzero"`
	End        time.Time `json:"end,omitzero"`
	Calls      uint64    `json:"calls,omitempty"`
	Calls1xx   uint64    `json:"calls1xx,omitempty"`
	Calls2xx   uint64    `json:"calls2xx,omitempty"`
	Calls3xx   uint64    `json:"calls3xx,omitempty"`
	Calls4xx   uint64    `json:"calls4xx,omitempty"`
	Calls5xx   uint64    `json:"calls5xx,omitempty"`
	DurationMs float64   `json:"durationMs,omitempty"`
	BytesIn    uint64    `json:"bytesIn,omitempty"`
	BytesOut   uint64    `json:"bytesOut,omitempty"`

	// These are set on BillingResources. Kind is pool, function, builder, connector, build or storage.
	Kind              string  `json:"kind,omitempty"`
	Environment       string  `json:"environment,omitempty"`
	PodSeconds        float64 `json:"podSeconds,omitempty"`
	CPUSeconds        float64 `json:"cpuSeconds,omitempty"`
	MemoryByteSeconds float64 `json:"memoryByteSeconds,omitempty"`
	BuildSeconds      float64 `json:"buildSeconds,omitempty"`
	// StorageBytes is the most that the tenant held, so take the maximum and not the sum.
	StorageBytes uint64 `json:"storageBytes,omitempty"`
}

// Usage holds a process's totals since it started.
type Usage struct {
	// Functions holds at most 100 of a tenant and 2,000 in all. The rest are summed under the name "(other)".
	Functions []FunctionUsage
	// Refusals counts the calls that were not admitted, by HTTP status, such as "429".
	Refusals map[string]uint64
	// Tenants holds each that has been called, whether or not its calls are billed.
	Tenants []TenantActivity
	// EventsQueued billing events wait for delivery now. A full buffer has dropped EventsDropped.
	EventsQueued, EventsDelivered, EventsDropped uint64
}

// TenantActivity is what has become of one tenant's calls.
type TenantActivity struct {
	Tenant string
	// RecentCalls were admitted, and RecentRefusals were not, in the last 15 minutes.
	RecentCalls, RecentRefusals uint64
	// Refusals counts all that were not admitted, by HTTP status.
	Refusals map[string]uint64
}

// FunctionUsage holds the totals of one function's finished calls.
type FunctionUsage struct {
	Tenant, Function string
	// Calls counts by status class, such as "2xx".
	Calls             map[string]uint64
	Duration          time.Duration
	BytesIn, BytesOut uint64
}

// Biller reports the calls that a CallAdmitter admitted, and the changes of its
// tenants. The managers of packages native and nswatchtest implement it.
type Biller interface {
	// SetBillingCallback turns counting on, and sends events to store in place of
	// the chart's URL. It may be called once. Batches come one at a time, and one
	// comes again if store fails or panics. The context ends when the manager closes.
	SetBillingCallback(store func(ctx context.Context, batch []BillingEvent) error) error
	// FlushBilling ends the interval, and returns once every event is delivered or, if that
	// takes over two seconds, is in the cluster's backlog. Call it before Close.
	FlushBilling(ctx context.Context) error
	// Usage returns the totals.
	Usage() (Usage, error)
}

// ResourceBiller takes what only a role can measure. The managers of packages native and nswatchtest implement it.
type ResourceBiller interface {
	// IsBilling reports whether billing events have a receiver, and the tenants are known.
	IsBilling() (bool, error)
	// CountBuild bills a tenant for more of a build's time.
	CountBuild(tenant, environment string, passed time.Duration) error
	// CountStorage reports what a tenant's archives take now. It is ignored unless uid is empty or the tenant's.
	CountStorage(tenant, uid string, bytes uint64) error
}
