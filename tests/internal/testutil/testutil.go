// Package testutil holds the helpers that this module's tests share.
package testutil

import (
	"testing"

	"nswatch-tests/internal/cluster"
)

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must is used as Must(f())(t), since a call's results cannot share an argument list.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Eventually waits until the condition returns nil, or fails with its last error.
func Eventually(t testing.TB, condition func() error) {
	t.Helper()
	Check(t, cluster.Eventually(t.Context(), condition))
}

// OrPanic is Must for where there is no test to fail, as in a package's variables.
func OrPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
