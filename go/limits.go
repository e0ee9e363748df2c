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
