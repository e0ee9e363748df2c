package nswatch

import "time"

// TimeLimits says how long a role lets things last in a labelled tenant.
type TimeLimits struct {
	// Build bounds one build.
	Build time.Duration
	// Stop bounds the end of a pod, once its tenant is suspended or has left.
	Stop time.Duration
	// KeepArchives is how long the archives of a deleted tenant stay.
	KeepArchives time.Duration
}

// TimeLimiter is implemented by the managers of packages native and nswatchtest.
type TimeLimiter interface {
	// TimeLimits returns the chart's, or their defaults while it has not been read.
	// It fails only once the manager is closed.
	TimeLimits() (TimeLimits, error)
}

// TenantLimits is what a tenant's plan, or else the chart, says beyond its calls.
type TenantLimits struct {
	// ParkAfter is how long it may have no call or build before it loses its pods. Zero is never.
	ParkAfter time.Duration
	// ConcurrentBuilds is zero if the plan sets no limit.
	ConcurrentBuilds int
	// Storage is the bytes that its archives may take, or math.MaxInt64.
	Storage int64
}

// TenantLimiter is implemented by the managers of packages native and nswatchtest.
type TenantLimiter interface {
	// TenantLimits sets no limit for a namespace that never had the label. It fails while
	// the chart has not been read.
	TenantLimits(name string) (TenantLimits, error)
}
