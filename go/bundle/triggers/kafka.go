package triggers

import (
	"context"
	"crypto/sha256"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch/internal/backoff"
)

const (
	queueTrigger = "MessageQueueTrigger"
	// A broker takes 3 s to form a group.
	subscribePatience   = 10 * time.Second
	unsubscribePatience = 100 * time.Millisecond
	consumePause        = 5 * time.Second
	retryPause          = 100 * time.Millisecond
	longestRetryPause   = 5 * time.Second
	errorsCounted       = 10_000
)

// Consume runs one session of a trigger's consumer. Fission begins the next at once, so this rests after
// a failure, as for a topic that the broker refuses. It ends the producer with the last, which Fission never does.
func (t *Triggers) Consume(ctx context.Context, trigger metav1.Object, session, closeProducer func() error) error {
	err := t.Attempt(queueTrigger, trigger, func() error {
		if err := session(); ctx.Err() == nil {
			return err
		}
		return nil
	})
	if err != nil {
		backoff.Sleep(ctx, consumePause)
	}
	if ctx.Err() != nil {
		return closeProducer()
	}
	return err
}

// AwaitSession gives up on a first session that does not begin. The consumer goes on trying, and can be unsubscribed.
func AwaitSession(ready <-chan bool) {
	select {
	case <-ready:
	case <-time.After(subscribePatience):
	}
}

// Unsubscribe leaves a consumer to end by itself if it is still waiting for its function.
func Unsubscribe(stop func() error) error {
	stopped := make(chan error, 1)
	go func() { stopped <- stop() }()
	select {
	case err := <-stopped:
		return err
	case <-time.After(unsubscribePatience):
		return nil
	}
}

// MayTry paces the tries of one message, of which a labelled tenant may ask for billions, and ends them with their trigger.
func (t *Triggers) MayTry(trigger metav1.Object, tried int) bool {
	if tried == 0 || t.IsAsInStock(trigger.GetNamespace()) {
		return true
	}
	return backoff.Sleep(t.Context, min(time.Duration(tried)*retryPause, longestRetryPause)) && t.servesAsItIs(trigger)
}

func (t *Triggers) servesAsItIs(trigger metav1.Object) bool {
	cached, exists := t.cached(Trigger{queueTrigger, trigger})
	return exists && cached.GetGeneration() == trigger.GetGeneration()
}

// ErrorCounts takes the place of a map that all of Fission's consumers write without a lock,
// and that keeps each answer for ever. It has how often the trigger has had this error before.
func (t *Triggers) ErrorCounts(trigger metav1.Object, text string) map[string]int {
	key := sha256.Sum256([]byte(string(trigger.GetUID()) + text))
	t.counting.Lock()
	defer t.counting.Unlock()
	known, _ := t.errorCounts.Get(key)
	before, _ := known.(int)
	t.errorCounts.Add(key, before+1)
	return map[string]int{text: before}
}
