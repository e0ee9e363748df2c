// Package host holds what a ported bundle and the fork's adapters do alike to their process.
package host

import (
	"cmp"
	"log/slog"
	"os"
)

// ExitOnPanic is a role's Options.OnPanic. Fission's probes know nothing of the
// core, so only an exit gets a role whose tenants are frozen restarted.
func ExitOnPanic(logger *slog.Logger) func(error) {
	return func(err error) {
		cmp.Or(logger, slog.Default()).Error("exiting, since this role can no longer follow tenants", "error", err)
		os.Exit(1)
	}
}
