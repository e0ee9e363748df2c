package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch/bundle"
	"nswatch/bundle/cleanup"
)

const (
	// exceeded begins the cause in the API server's refusal.
	exceeded = "exceeded quota: "
	// verdictLasts bounds a flood of calls to two requests a second.
	verdictLasts = 500 * time.Millisecond
	// A parked pod frees its part of the quota within parkedPodsEnd, unless its node is in trouble.
	parkedPodsEnd = 10 * time.Second
	// retryAnnotation makes Kubernetes try a ReplicaSet again. After many refusals it waits for up to 16 minutes.
	retryAnnotation = "nswatch.fission.io/retry"
)

// QuotaError is that of a cold start which needs a pod that the tenant's quota refuses.
type QuotaError struct{ cause string }

func (e QuotaError) Error() string { return bundle.QuotaRefusal + e.cause }

type refusal struct {
	at  time.Time
	err error
}

// quotas has what the API server last said of a pod of each ReplicaSet that was refused one.
type quotas struct {
	mu       sync.Mutex
	verdicts map[types.UID]*verdict
}

type verdict struct {
	at time.Time
	// err is nil if the pod would be admitted, or refused for another reason.
	err func() error
}

type refuseKey struct{}

// checkQuota ends the cold start of ctx if the pods that exist are for those ahead of it, and the quota admits no more.
func (e *Executor) checkQuota(ctx context.Context, namespace, label string, uid types.UID, ahead int) {
	refuse, isColdStart := ctx.Value(refuseKey{}).(context.CancelCauseFunc)
	if !isColdStart {
		return
	}
	// A function with a Deployment of its own has its environment's label too.
	isMeant := func(labels map[string]string) bool {
		return labels[label] == string(uid) && (label == functionLabel || labels[functionLabel] == "")
	}
	for _, set := range e.replicaSets(namespace, label, uid) {
		if !isMeant(set.Labels) || !slices.ContainsFunc(set.Status.Conditions, isQuotaFailure) {
			continue
		}
		coming := 0
		for _, pod := range bundle.In[*corev1.Pod](e.Runtime, "Pod", namespace) {
			if isLive(pod) && isMeant(pod.Labels) || isBeingParked(pod) {
				coming++
			}
		}
		if coming <= ahead {
			if err := e.quotaVerdict(set); err != nil {
				refuse(err)
			}
		}
	}
}

func isQuotaFailure(condition appsv1.ReplicaSetCondition) bool {
	return condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue && strings.Contains(condition.Message, exceeded)
}

func isBeingParked(pod *corev1.Pod) bool {
	grace := pod.DeletionGracePeriodSeconds
	return grace != nil && *grace <= cleanup.ParkingGrace && pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) < parkedPodsEnd
}

func (e *Executor) quotaVerdict(set *appsv1.ReplicaSet) error {
	e.quotas.mu.Lock()
	maps.DeleteFunc(e.quotas.verdicts, func(_ types.UID, old *verdict) bool { return time.Since(old.at) > verdictLasts })
	known := e.quotas.verdicts[set.UID]
	if known == nil {
		known = &verdict{time.Now(), sync.OnceValue(func() error { return e.tryPod(set) })}
		e.quotas.verdicts[set.UID] = known
	}
	e.quotas.mu.Unlock()
	return known.err()
}

// tryPod asks the API server, since the ReplicaSet's condition stays when a pod has gone or the quota has grown.
func (e *Executor) tryPod(set *appsv1.ReplicaSet) error {
	ctx, cancel := context.WithTimeout(e.Context, time.Second)
	defer cancel()
	pod := &corev1.Pod{ObjectMeta: *set.Spec.Template.ObjectMeta.DeepCopy(), Spec: set.Spec.Template.Spec}
	pod.GenerateName = set.Name + "-"
	_, err := e.Pods.Pods(set.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		if _, cause, isQuota := strings.Cut(err.Error(), exceeded); isQuota {
			return QuotaError{cause}
		}
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%d"}}}`, retryAnnotation, time.Now().UnixMilli())
	if _, err := e.Metadata.Resource(cleanup.ReplicaSets).Namespace(set.Namespace).Patch(ctx, set.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		e.Logger.Warn("cannot have a ReplicaSet try again for its pod", "namespace", set.Namespace, "name", set.Name, "error", err)
	}
	return nil
}

// FromCache runs the lookup of a function's warm pod. That may wait for another call's cold start,
// and would never hear that the quota has refused it.
func FromCache[T any](ctx context.Context, e *Executor, function metav1.Object, lookUp func(context.Context) (T, error)) (T, error) {
	namespace, began := function.GetNamespace(), time.Now()
	e.Called(namespace)
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	defer time.AfterFunc(quotaPoll, func() {
		for ctx.Err() == nil {
			e.with(namespace, func(t *tenant) {
				last, isKnown := t.refused[function.GetUID()]
				if isKnown && last.at.After(began.Add(-quotaPoll)) && t.starting[function.GetUID()] == 0 {
					refuse(last.err)
				}
			})
			time.Sleep(quotaPoll / 5)
		}
	}).Stop()
	service, err := lookUp(ctx)
	if cause := context.Cause(ctx); err != nil && errors.As(cause, new(QuotaError)) {
		err = cause
	}
	return service, err
}

func (e *Executor) noteRefusal(function metav1.Object, err error) {
	e.with(function.GetNamespace(), func(t *tenant) {
		maps.DeleteFunc(t.refused, func(_ types.UID, old refusal) bool { return time.Since(old.at) > time.Minute })
		if t.refused == nil {
			t.refused = map[types.UID]refusal{}
		}
		t.refused[function.GetUID()] = refusal{time.Now(), err}
	})
}
