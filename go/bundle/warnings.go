package bundle

import (
	"context"
	"fmt"
	"hash/fnv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"nswatch"
)

const (
	// The API server keeps an Event for an hour.
	repeatAfter     = time.Hour
	warningsKnown   = 10_000
	warningsWaiting = 100
	warningPause    = 100 * time.Millisecond
	warningTries    = 5
	messageBytes    = 1000
)

// warnings writes each tenant's Events in turn, so that one tenant's flood delays and displaces no other's.
type warnings struct {
	Config
	ctx    context.Context
	known  *cache.LRUExpireCache
	counts *prometheus.CounterVec

	mu      sync.Mutex
	waiting map[string][]*corev1.Event
}

func newWarnings(ctx context.Context, config Config) *warnings {
	counts := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "nswatch_tenant_warnings_total", Help: "Warnings that a tenant was given about its objects."}, []string{"tenant", "reason"})
	return &warnings{Config: config, counts: counts, ctx: ctx, known: cache.NewLRUExpireCache(warningsKnown), waiting: map[string][]*corev1.Event{}}
}

// Warn logs what is wrong with one of Fission's objects, and tells its owner by an Event. It does
// not block, and says the same of the same object at most once an hour. The reason is one word.
func (r *Runtime) Warn(kind string, object metav1.Object, reason, message string) {
	if len(message) > messageBytes {
		message = message[:messageBytes] + "..."
	}
	message = strings.ToValidUTF8(message, "")
	// Every replica and every restart gives the Event the same name, and so only one is stored.
	digest := fnv.New64a()
	_, _ = fmt.Fprintln(digest, kind, object.GetNamespace(), object.GetName(), object.GetUID(), reason, message)
	name := fmt.Sprintf("nswatch.%x", digest.Sum64())
	if _, isKnown := r.warnings.known.Get(name); isKnown {
		return
	}
	r.warnings.known.Add(name, nil, repeatAfter)
	r.warnings.counts.WithLabelValues(object.GetNamespace(), reason).Inc()
	r.Logger.Warn("an object does not work", "kind", kind, "namespace", object.GetNamespace(), "name", object.GetName(), "reason", reason, "cause", message)
	now := metav1.Now()
	r.warnings.add(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "fission.io/v1", Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: "fission-" + string(r.Role)},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
}

func (w *warnings) forget(_ context.Context, tenant nswatch.NamespaceRecord) error {
	w.counts.DeletePartialMatch(prometheus.Labels{"tenant": tenant.Name})
	return nil
}

func (w *warnings) add(event *corev1.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue, isSending := w.waiting[event.Namespace]
	if len(queue) < warningsWaiting {
		w.waiting[event.Namespace] = append(queue, event)
	}
	if !isSending {
		go w.send(event.Namespace)
	}
}

func (w *warnings) next(namespace string) *corev1.Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := w.waiting[namespace]
	if len(queue) == 0 || w.ctx.Err() != nil {
		delete(w.waiting, namespace)
		return nil
	}
	w.waiting[namespace] = queue[1:]
	return queue[0]
}

// send shares its tries among the tenant's Events, since a role may lack the right for good, as in a static namespace.
func (w *warnings) send(namespace string) {
	failures := 0
	for event := w.next(namespace); event != nil; {
		attempt, cancel := context.WithTimeout(w.ctx, 10*time.Second)
		_, err := w.Events.Events(namespace).Create(attempt, event, metav1.CreateOptions{})
		cancel()
		failed := err != nil && !apierrors.IsAlreadyExists(err)
		if failed {
			failures++
		}
		time.Sleep(warningPause * time.Duration(1+min(failures, warningTries)))
		if !failed || failures >= warningTries || w.ctx.Err() != nil {
			event = w.next(namespace)
		}
	}
}
