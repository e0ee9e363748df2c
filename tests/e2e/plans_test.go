//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

// setPlan returns once the router has a plan of testdata/values.yaml, or none, which its billing event shows.
func (w *world) setPlan(t *testing.T, tenant, plan string) {
	t.Helper()
	uid := w.uid(t, tenant)
	before := len(lifeOf(t, uid))
	w.setLabel(t, tenant, planLabel, plan)
	eventually(t, "the router to have the plan", func() error {
		life := lifeOf(t, uid)
		return unless(len(life) > before && life[len(life)-1].Data.Plan == plan, "its events are %+v", life)
	})
}

func (w *world) awaitLimits(t *testing.T, tenant, pods, memory string) {
	t.Helper()
	eventually(t, "the quota and the limit range", func() error {
		hard := testutil.Must(w.Client.CoreV1().ResourceQuotas(tenant).Get(t.Context(), "nswatch", metav1.GetOptions{}))(t).Status.Hard
		limits := testutil.Must(w.Client.CoreV1().LimitRanges(tenant).Get(t.Context(), "nswatch", metav1.GetOptions{}))(t).Spec.Limits
		return unless(hard.Pods().String() == pods && limits[0].Default.Memory().String() == memory, "they are %v and %v", hard, limits)
	})
}

func (r response) overLimit() error {
	seconds, err := strconv.Atoi(r.header.Get("Retry-After"))
	return errors.Join(r.want(http.StatusTooManyRequests), unless(err == nil && seconds > 0, "Retry-After is %q", r.header.Get("Retry-After")))
}

func (w *world) awaitSleeping(t *testing.T, c customer, want int) {
	t.Helper()
	eventually(t, "the calls to reach the function", func() error {
		sleeping := 0
		for _, r := range w.states(t, c.name, "hello") {
			sleeping += r.Sleeping
		}
		return unless(sleeping == want, "it has %d", sleeping)
	})
}

func (w *world) plans(t *testing.T) {
	defer w.withNoRestart(t)()
	limited, other := w.customers(t, "limited", "unlimited")
	w.awaitLimits(t, limited.name, "50", "512Mi")

	t.Run("RateQuotaAndLimitRange", func(t *testing.T) {
		w.setPlan(t, limited.name, "three-calls")
		w.awaitLimits(t, limited.name, "7", "700Mi")
		for range 5 { // These must use up nothing.
			testutil.Check(t, errors.Join(other.call(limited.hello, "").want(http.StatusUnauthorized), other.call(limited.hello, other.token).want(http.StatusForbidden)))
		}
		for range 3 {
			testutil.Check(t, limited.callOwn("").from(limited.hello))
		}
		testutil.Check(t, errors.Join(limited.callOwn("").overLimit(), other.callOwn("").from(other.hello)))
	})
	t.Run("ConcurrentCalls", func(t *testing.T) {
		w.setPlan(t, limited.name, "two-at-once")
		w.awaitLimits(t, limited.name, "50", "512Mi")
		slow := func() response { return limited.callOwn("?sleep=3s") }
		first, second := meanwhile(slow), meanwhile(slow)
		w.awaitSleeping(t, limited, 2)
		testutil.Check(t, errors.Join(limited.callOwn("").overLimit(), other.callOwn("").from(other.hello)))
		testutil.Check(t, errors.Join(first().from(limited.hello), second().from(limited.hello), limited.callOwn("").from(limited.hello)))
	})
	t.Run("UnknownPlanIsNotUnlimited", func(t *testing.T) {
		w.setPlan(t, limited.name, "mistyped")
		testutil.Check(t, limited.callOwn("").saying(http.StatusServiceUnavailable, "plan"))
		w.awaitReason(t, limited.name, "UnknownPlan")
		testutil.Check(t, w.Nswatch("doctor").Want(1, limited.name, "mistyped"))
		w.awaitLimits(t, limited.name, "0", "512Mi")
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "more"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: node.Busybox}}}}
		eventually(t, "the quota to refuse a pod", func() error {
			_, err := w.Client.CoreV1().Pods(limited.name).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return forbidden(err)
		})
	})
	t.Run("NoPlan", func(t *testing.T) {
		w.setPlan(t, limited.name, "")
		w.awaitLimits(t, limited.name, "50", "512Mi")
		testutil.Check(t, errors.Join(w.awaitCondition("True", limited.name), limited.callOwn("").from(limited.hello)))
	})
}
