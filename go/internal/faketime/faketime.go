// Package faketime runs tests on the clock of testing/synctest.
package faketime

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// Test is synctest.Test on one thread. A bubble's timers share one context of the race
// detector, which crashes when two threads fire them at once (golang/go#78156). The
// detector still finds races, since it judges by synchronisation and not by timing.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, test)
}
