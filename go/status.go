package nswatch

import "time"

// Status is a manager's health and counters at one moment.
type Status struct {
	// Synced: the first list is in or, with Options.Role, was refused. It never
	// turns false again.
	Synced bool `json:"synced"`
	// Healthy: every watch is alive now.
	Healthy bool `json:"healthy"`
	// Error says why the manager is not healthy.
	Error string `json:"error,omitempty"`
	// Staleness is the time since the API server last answered the namespace
	// watch. On a quiet, healthy cluster it stays under 40 seconds.
	Staleness time.Duration `json:"stalenessNanos"`
	// Relists counts the namespace lists after the first.
	Relists uint64 `json:"relists"`
	// Tenants counts the records in each phase. Every phase has an entry.
	Tenants     map[NamespacePhase]int `json:"tenants"`
	Subscribers []SubscriberStatus     `json:"subscribers"`
	// Problems lists up to 100 deliveries that are stuck, retrying or given up.
	Problems []SubscriberState `json:"problems"`
}

// SubscriberStatus holds one subscriber's counters.
type SubscriberStatus struct {
	Name string `json:"name"`
	// Delivered counts confirmed deliveries, and Failures failed tries.
	Delivered uint64 `json:"delivered"`
	Failures  uint64 `json:"failures"`
	Queued    int    `json:"queued"`
	Running   int    `json:"running"`
	Stuck     int    `json:"stuck"`
	// Latency is a cumulative histogram of the time from a delivery falling due
	// to its confirmation, retries included. Its count is Delivered.
	Latency    []LatencyBucket `json:"latency"`
	LatencySum time.Duration   `json:"latencySumNanos"`
}

// LatencyBucket counts the deliveries that took at most UpperBound.
type LatencyBucket struct {
	UpperBound time.Duration `json:"upperBoundNanos"`
	Count      uint64        `json:"count"`
}
