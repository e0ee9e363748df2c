//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/testutil"
)

func init() { addStep(withDefaults, "PodsAndLimits", (*world).podsAndLimits) }

// podsAndLimits uses Fission's real CRDs and webhook, which the cluster tests lack.
func (w *world) podsAndLimits(t *testing.T) {
	const tenant = "confined"
	// No release's webhook refuses this, and it lifts a container's confinement.
	const unconfined = `spec: {version: 3, poolsize: 1, builder: {image: "` + builderImage + `"}, runtime: {image: "` + runtimeImage +
		`", podspec: {containers: [], securityContext: {seccompProfile: {type: Unconfined}}}}}`
	w.namespaces(t, nil, tenant)
	testutil.Check(t, errors.Join(w.create(tenant, "environments", "older", unconfined), w.createHello(tenant),
		w.create(tenant, "functions", "large", `spec: {`+fromCode+`, concurrency: 5000, InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: poolmgr}}}`),
		w.create(tenant, "httptriggers", "large", `spec: {relativeurl: /$NS/large, methods: [GET], functionref: {type: name, name: large}}`),
		w.Label(t.Context(), tenant)))
	defer func() { testutil.Check(t, w.Unlabel(t.Context(), tenant)) }()
	awaitServed(t, tenant+"/hello")

	t.Run("AStoredObjectOverALimitWorks", func(t *testing.T) { awaitServed(t, tenant+"/large") })
	t.Run("AnObjectOlderThanTheLabelGetsNoPod", func(t *testing.T) {
		w.awaitFinding(t, "broken-rule", "older", "seccompProfile")
		eventually(t, "an Event on the environment", func() error {
			events, err := w.Client.CoreV1().Events(tenant).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=older"})
			return errors.Join(err, unless(strings.Contains(fmt.Sprint(events), "seccompProfile"), "it has %v", events))
		})
		workloads := testutil.Must(w.workloads(tenant))(t)
		testutil.Check(t, unless(!slices.ContainsFunc(workloads, func(name string) bool { return strings.Contains(name, "older") }), "it has %q", workloads))
	})
	t.Run("NewObjectsAreRefused", func(t *testing.T) {
		const runtime = `spec: {version: 3, poolsize: %d, runtime: {image: a, podspec: {containers: [{name: a, args: [%s]}]}}}`
		for cause, body := range map[string]string{
			"isolation.fissionPods.baseline": unconfined,
			"limits.minPods":                 fmt.Sprintf(runtime, 101, "a"),
			"limits.objectKiB":               fmt.Sprintf(runtime, 0, strings.Repeat("a", 130<<10)),
		} {
			if err := w.create(tenant, "environments", "newer", body); forbidden(err) != nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("want a refusal for %s, got: %v", cause, err)
			}
		}
	})
}
