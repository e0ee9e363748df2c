package triggers

import "k8s.io/utils/keymutex"

var locks = keymutex.NewHashed(1024)

// Lock keeps the worker that subscribes a message queue trigger, and the
// one that unsubscribes it, from doing so at once. Fission exits if they do.
func Lock(key string) (unlock func()) {
	locks.LockKey(key)
	return func() { _ = locks.UnlockKey(key) } // It never fails.
}

// LockDeleted is Lock for the second worker. The trigger may have
// come back and been subscribed already, so the first worker then looks again.
func LockDeleted(key string, lookAgain func(key string)) (unlock func()) {
	release := Lock(key)
	return func() {
		release()
		lookAgain(key)
	}
}
