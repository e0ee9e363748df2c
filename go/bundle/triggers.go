package bundle

import (
	"hash/maphash"
	"sync"
)

var (
	triggerLocks [1024]sync.Mutex
	triggerSeed  = maphash.MakeSeed()
)

// LockTrigger keeps the worker that subscribes a message queue trigger, and the
// one that unsubscribes it, from doing so at once. Fission exits if they do.
func LockTrigger(key string) (unlock func()) {
	lock := &triggerLocks[maphash.String(triggerSeed, key)%uint64(len(triggerLocks))]
	lock.Lock()
	return lock.Unlock
}

// LockDeletedTrigger is LockTrigger for the second worker. The trigger may have
// come back and been subscribed already, so the first worker then looks again.
func LockDeletedTrigger(key string, lookAgain func(key string)) (unlock func()) {
	release := LockTrigger(key)
	return func() {
		release()
		lookAgain(key)
	}
}
