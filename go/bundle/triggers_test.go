package bundle

import (
	"sync"
	"testing"
)

// The race detector fails this test if the two workers can overlap.
func TestTriggerThatComesBackEndsSubscribed(t *testing.T) {
	for range 200 {
		subscribed := true
		subscribe := func(key string) {
			defer LockTrigger(key)()
			subscribed = true
		}
		var workers sync.WaitGroup
		workers.Go(func() { subscribe("a/x") })
		workers.Go(func() {
			defer LockDeletedTrigger("a/x", subscribe)()
			subscribed = false
		})
		if workers.Wait(); !subscribed {
			t.Fatal("the trigger is back, but not subscribed")
		}
	}
}
