//go:build linux

package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"nswatch-tests/e2e/load"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// The calls of these figures come from one function's pod and go to a newdeploy
// function, whose address the router caches. A call to a pool's function also
// asks the executor, which would hide part of what is measured.

// warm gives a customer a newdeploy function, and returns a plan that calls it.
func (w *world) warm(t *testing.T, c customer) load.Plan {
	testutil.Check(t, w.createFunction(c.name, "warm", "newdeploy", fromCode))
	awaitServed(t, c.name+"/warm")
	return load.Plan{URL: routerURL + "/" + c.name + "/warm", Token: c.token, Workers: 8}
}

// onOffSwitch turns authentication, a tenant's plan and usage on or off in the running
// router. It writes the chart's ConfigMap itself, since Helm would take seconds each time.
func (w *world) onOffSwitch(t *testing.T, c customer, plan string) (turn func(on bool)) {
	configs := w.Client.CoreV1().ConfigMaps(cluster.FissionNamespace)
	installed := testutil.Must(configs.Get(t.Context(), "nswatch", metav1.GetOptions{}))(t)
	var settings map[string]any
	testutil.Check(t, json.Unmarshal([]byte(installed.Data["settings.json"]), &settings))
	settings["callers"].(map[string]any)["mode"], settings["usage"].(map[string]any)["enabled"], settings["plans"] = "anyone", false, map[string]any{}
	off := maps.Clone(installed.Data)
	off["settings.json"] = string(marshal(t, settings))
	write := func(data map[string]string) {
		config := applycorev1.ConfigMap(installed.Name, installed.Namespace).WithLabels(installed.Labels).WithAnnotations(installed.Annotations).WithData(data)
		testutil.Must(configs.Apply(w.all.Context(), config, metav1.ApplyOptions{FieldManager: "helm", Force: true}))(t)
	}
	t.Cleanup(func() { write(installed.Data) })
	return func(on bool) {
		if on {
			write(installed.Data)
			eventually(t, "401", func() error { return c.call(c.hello, "").want(http.StatusUnauthorized) })
			w.setLabel(t, c.name, planLabel, plan)
			eventually(t, "its token to be reviewed", func() error { return c.callOwn("").want(http.StatusOK) })
		} else {
			w.setLabel(t, c.name, planLabel, "")
			write(off)
			eventually(t, "200", func() error { return c.call(c.hello, "").want(http.StatusOK) })
		}
		time.Sleep(300 * time.Millisecond) // The provisioner is changing the tenant's quota.
	}
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func spread(ratios []float64) string {
	return fmt.Sprintf("%.2fx (%.2f to %.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
}

func (w *world) measureThroughput(t *testing.T) {
	const rounds = 11
	w.servedTenant(t, "fast")
	fast := w.customer(t, "fast")
	plan, turn := w.warm(t, fast), w.onOffSwitch(t, fast, "vast")
	plan.Duration = time.Second
	fast.load(plan) // The router's heap is still growing.

	rates := map[bool][]float64{}
	var ratios []float64
	for round := range rounds {
		// Each goes first in every other round, so that a drift favours neither.
		for _, on := range []bool{round%2 == 0, round%2 != 0} {
			turn(on)
			plan.Token = map[bool]string{true: fast.token}[on]
			before := w.routerMetric(t, "nswatch_calls_total", `function="warm",tenant="fast"`)
			result := fast.load(plan)
			counted := w.routerMetric(t, "nswatch_calls_total", `function="warm",tenant="fast"`) > before
			testutil.Check(t, errors.Join(result.Only(http.StatusOK), unless(counted == on, "usage should be %v, and is %v", on, counted)))
			rates[on] = append(rates[on], float64(result.Statuses[http.StatusOK])/result.Took.Seconds())
		}
		ratios = append(ratios, rates[true][round]/rates[false][round])
	}
	w.figure(t, "Calls a second with authentication, limits and usage on; off", "%.0f; %.0f", median(rates[true]), median(rates[false]))
	w.figure(t, fmt.Sprintf("Their ratio, median of %d rounds (target: at least 0.95x)", rounds), "%s, %s", spread(ratios), verdict(median(ratios) >= 0.95))
}

func (w *world) measureGreedyNeighbour(t *testing.T) {
	const rounds, limit = 5, 20 // The limit is that of the plan "small".
	greedy, modest := w.customers(t, "greedy", "modest")
	many, few := w.warm(t, greedy), w.warm(t, modest)
	many.PerSecond, many.Duration = 10*limit, time.Second
	// Its rate is no divisor of the other's, so that their calls do not always meet, or always miss.
	few.Workers, few.PerSecond, few.Duration = 1, 97, time.Second
	turn := w.onOffSwitch(t, greedy, "small")

	for _, on := range []bool{true, false} {
		turn(on)
		greedy.load(many) // This uses up its burst.
		var ratios []float64
		var alones []time.Duration
		refused, sent := 0, 0
		for range rounds {
			alone := modest.load(few)
			flood := meanwhile(func() load.Result { return greedy.load(many) })
			beside, others := modest.load(few), flood()
			testutil.Check(t, errors.Join(alone.Only(http.StatusOK), beside.Only(http.StatusOK), others.Only(http.StatusOK, http.StatusTooManyRequests)))
			ratios, alones = append(ratios, float64(beside.Median)/float64(alone.Median)), append(alones, alone.Median)
			refused += others.Statuses[http.StatusTooManyRequests]
			sent += others.Statuses[http.StatusTooManyRequests] + others.Statuses[http.StatusOK]
		}
		testutil.Check(t, unless((refused > 0) == on, "%d of its %d calls were refused", refused, sent))
		value := fmt.Sprintf("%s of %.2f ms, with %d of %d calls refused", spread(ratios), 1000*median(alones).Seconds(), refused, sent)
		if on {
			w.figure(t, "A tenant's p50 while another sends ten times its limit (target: at most 1.2x)", "%s, %s", value, verdict(median(ratios) <= 1.2))
		} else {
			w.figure(t, "The same with authentication, limits and usage off", "%s", value)
		}
	}
}

// exactUsage has the receiver down. It goes on calling until the first routers have gone, however few calls were asked for.
func (w *world) exactUsage(t *testing.T) {
	w.servedTenant(t, "exact")
	exact, uid := w.customer(t, "exact"), w.uid(t, "exact")
	w.setPlan(t, exact.name, "vast")
	testutil.Check(t, w.createFunction(exact.name, "counted", "newdeploy", fromCode))
	// The first call waits for the pod, and no call may be repeated.
	eventually(t, "the route", func() error { return exact.call("exact/counted", "").want(http.StatusUnauthorized) })
	testutil.Check(t, exact.call("exact/counted", exact.token).from("exact/counted"))

	plan := load.Plan{URL: routerURL + "/exact/counted", Token: exact.token, Workers: 8, Calls: 2000}
	w.edit(t, "spec: {replicas: 2}", "router")
	w.awaitRoles(t)
	setReceiver(t, "down")
	first, restarted := w.role(t, "router"), false
	made, answered := 1, 1
	for made < given.calls || gone(w.Client.CoreV1().Pods(first.Namespace).Get(t.Context(), first.Name, metav1.GetOptions{})) != nil {
		wait := meanwhile(func() load.Result { return exact.load(plan) })
		if !restarted && made >= given.calls/10 {
			testutil.Must(w.Kubectl(t.Context(), "", "rollout", "restart", "deployment/router", "--namespace", first.Namespace))(t)
			restarted = true
		}
		result := wait()
		made, answered = made+plan.Calls, answered+result.Statuses[http.StatusOK]
		testutil.Check(t, result.Only(http.StatusOK))
	}
	w.awaitRoles(t)
	w.awaitFinding(t, "billing-stuck", "HTTP 503")
	killAll := func() {
		for _, router := range w.routers(t) {
			w.killPod(t, router)
		}
		time.Sleep(2 * time.Second) // For the node to report it.
		w.awaitRoles(t)
	}
	time.Sleep(2 * time.Second) // The last interval ends.
	killAll()
	setReceiver(t, "accept")
	admitted := w.routed(t, exact.name, "counted")
	billed := awaitUsage(t, uid, "counted", admitted)
	w.figure(t, "With the receiver down, across a rollout and a kill of idle routers: calls answered; seen by the function; billed", "%d; %d; %d", answered, admitted, billed.Calls)
	testutil.Check(t, unless(answered == admitted && billed.Calls2xx == answered, "they must be equal, and all billed as 2xx: %+v", billed))

	// A busy router loses its last interval, which is a second, and what it had yet to store.
	const perSecond, mayLose = 200, 2 * 200
	setReceiver(t, "down")
	plan.Calls, plan.PerSecond, plan.Duration = 0, perSecond, 8*time.Second
	wait := meanwhile(func() load.Result { return exact.load(plan) })
	time.Sleep(6 * time.Second)
	killAll()
	answered = wait().Statuses[http.StatusOK]
	setReceiver(t, "accept")
	patiently(t, "the backlog to empty", func() error {
		return unless(usageOf(t, uid, "counted").Calls2xx >= billed.Calls+answered-mayLose, "of %d calls, too few are billed", answered)
	})
	time.Sleep(3 * time.Second)
	more := usageOf(t, uid, "counted").Calls2xx - billed.Calls
	w.figure(t, "The same, with both routers killed at 200 calls a second and an interval of 1 s: answered; billed", "%d; %d", answered, more)
	testutil.Check(t, unless(more <= answered, "some are billed twice"))
}
