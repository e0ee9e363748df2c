package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func TestTenantsObjectsAreLimitedInSizeAndPodsButStoredOnesStay(t *testing.T) {
	useChart(t, defaultValues)
	text := func(kib int) string { return strings.Repeat("x", kib*1024) }
	tenant := newNamespace(t, "tenant")
	putFissionObject(t, tenant, "environments", "stored", `{poolsize: 500, note: `+text(200)+`}`)
	testutil.Check(t, plane.Label(t.Context(), tenant))
	const scale = `{InvokeStrategy: {ExecutionStrategy: {MinScale: %d, MaxScale: %d}}}`
	checkVerdicts(t, tenant,
		verdict{"environments", `{poolsize: 101}`, "spec.poolsize may be at most 100"},
		verdict{"environments", `{poolsize: 100, version: 3, keeparchive: true, ratio: 0.5, builder: null}`, ""},
		verdict{"functions", fmt.Sprintf(scale, 100, 1000), ""},
		verdict{"functions", fmt.Sprintf(scale, 101, 1000), "limits.minPods"},
		verdict{"functions", fmt.Sprintf(scale, 1, 1001), "limits.maxPods"},
		verdict{"functions", `{retainPods: 101}`, "spec.retainPods"},
		verdict{"functions", `{concurrency: 1001}`, "spec.concurrency"},
		verdict{"messagequeuetriggers", `{minReplicaCount: 101}`, "spec.minReplicaCount"},
		verdict{"messagequeuetriggers", `{maxReplicaCount: 1001}`, "spec.maxReplicaCount"},
		verdict{"canaryconfigs", `{a: [{b: ` + text(127) + `}]}`, ""},
		verdict{"canaryconfigs", `{a: [{b: ` + text(129) + `}]}`, "about 129 KiB, but the nswatch chart's limits.objectKiB is 128"},
		// The largest that the fission command writes: two archives of just under 256 KiB, in base64.
		verdict{"packages", `{source: {literal: ` + text(342) + `}, deployment: {literal: ` + text(342) + `}}`, ""},
		verdict{"packages", `{source: {literal: ` + text(1025) + `}}`, "limits.packageKiB"},
	)

	for patch, want := range map[string]string{
		`{"spec": {"poolsize": 499}}`:                                                       "",
		`{"spec": {"poolsize": 501}}`:                                                       "spec.poolsize",
		`{"spec": {"more": "x"}}`:                                                           "limits.objectKiB",
		`{"spec": {"note": null, "more": "x"}}`:                                             "",
		`{"spec": {"note": null}, "status": {"a": "` + text(201) + `"}}`:                    "limits.objectKiB",
		`{"spec": {"note": null}, "metadata": {"annotations": {"a": "` + text(129) + `"}}}`: "",
		`{"metadata": {"annotations": {"a": "b"}}}`:                                         "limits.objectKiB",
	} {
		err := errOf(plane.Dynamic.Resource(cluster.FissionResource("environments")).Namespace(tenant).Patch(t.Context(), "stored", types.MergePatchType, []byte(patch), dryPatch))
		if want != "" {
			wantRefusal(t, fmt.Sprintf("%.50s", patch), err, want)
		} else if err != nil {
			t.Errorf("%.50s: %v", patch, err)
		}
	}
}
