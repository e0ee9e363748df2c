//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/testutil"
)

// patience is long, since the pruner runs only once a minute.
const patience = 2 * time.Minute

// unless returns the complaint as an error, unless ok.
func unless(ok bool, complaint string, values ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(complaint, values...)
}

// gone turns the outcome of reading an object into an error, unless there is no such object.
func gone[T any](_ T, err error) error {
	return unless(apierrors.IsNotFound(err), "it is still there (error: %v)", err)
}

func marshal(t *testing.T, value any) []byte { return testutil.Must(json.Marshal(value))(t) }

func toJSON(t *testing.T, text string) []byte { return testutil.Must(yaml.YAMLToJSON([]byte(text)))(t) }

// eventually polls every 5 ms for a second, which the timings rely on, then more gently.
func eventually(t *testing.T, what string, condition func() error) {
	t.Helper()
	testutil.Check(t, poll(what, 5*time.Millisecond, 50*time.Millisecond, condition))
}

// patiently is for a condition that is costly to test.
func patiently(t *testing.T, what string, condition func() error) {
	t.Helper()
	testutil.Check(t, poll(what, 200*time.Millisecond, 500*time.Millisecond, condition))
}

func poll(what string, early, later time.Duration, condition func() error) error {
	for began := time.Now(); ; {
		err := condition()
		switch waited := time.Since(began); {
		case err == nil:
			return nil
		case waited > patience:
			return fmt.Errorf("gave up waiting for %s: %w", what, err)
		case waited > time.Second:
			time.Sleep(later)
		default:
			time.Sleep(early)
		}
	}
}

// forEach calls do for each name, eight at a time, and fails on any error.
func forEach(t *testing.T, names []string, do func(name string) error) {
	t.Helper()
	var group sync.WaitGroup
	var failed atomic.Bool
	slots := make(chan struct{}, 8)
	for _, name := range names {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			if err := do(name); err != nil {
				t.Errorf("%s: %v", name, err)
				failed.Store(true)
			}
		})
	}
	if group.Wait(); failed.Load() {
		t.FailNow()
	}
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}
