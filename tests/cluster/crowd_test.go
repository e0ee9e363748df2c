package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// fullSize is set by NSWATCH_FULL_SIZE=1, and makes the tests of load take minutes.
var fullSize = os.Getenv("NSWATCH_FULL_SIZE") != ""

func size[T any](quick, full T) T {
	if fullSize {
		return full
	}
	return quick
}

// forEach calls work for a few names at a time.
func forEach(t *testing.T, names []string, work func(name string) error) {
	t.Helper()
	const workers = 8
	errs := make([]error, len(names))
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			for i := worker; i < len(names); i += workers {
				errs[i] = work(names[i])
			}
		})
	}
	running.Wait()
	testutil.Check(t, errors.Join(errs...))
}

// newNamespaces creates unlabelled namespaces that last as long as the test.
func newNamespaces(t *testing.T, prefix string, count int) []string {
	t.Helper()
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", prefix, namespaceCount.Add(1))
	}
	t.Cleanup(func() {
		forEach(t, names, func(name string) error { return plane.DeleteNamespace(context.Background(), name) })
	})
	forEach(t, names, func(name string) error { return errOf(plane.CreateNamespace(t.Context(), name, nil)) })
	return names
}

func labelAll(t *testing.T, names []string) {
	t.Helper()
	forEach(t, names, func(name string) error { return plane.Label(t.Context(), name) })
}

// waitUntilActive fails only when no tenant has become active for a long while.
func waitUntilActive(t *testing.T, m nswatch.NamespaceManager, tenants []string) {
	t.Helper()
	for active := 0; active < len(tenants); {
		before := active
		testutil.Eventually(t, func() error {
			active = 0
			for _, tenant := range tenants {
				if record, err := m.Record(tenant); err == nil && record.IsActive() {
					active++
				}
			}
			if active <= before {
				return fmt.Errorf("%d of %d tenants are active", active, len(tenants))
			}
			return nil
		})
	}
}
