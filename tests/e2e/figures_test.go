//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Times and memory are printed beside their targets and never fail the run,
// since they depend on the machine. Counts do fail it.

const (
	samples = 50
	// quiet spans two rounds of the executor's reapers.
	quiet = 11 * time.Second
)

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// sumMetric adds up the samples of a Prometheus text whose line passes the test.
func sumMetric(text, name string, matches func(line string) bool) (sum int) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, name+"{") && matches(line) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			sum += int(value)
		}
	}
	return sum
}

func (w *world) openWatches(t *testing.T) int {
	metrics := must(w.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context()))(t)
	return sumMetric(string(metrics), "apiserver_longrunning_requests", func(line string) bool { return strings.Contains(line, `verb="WATCH"`) })
}

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, userGroups: ["system:serviceaccounts:fission"], namespaces: [%s]}]
`

// auditFlags make the API server log what Fission's roles ask of it in some namespaces.
func (w *world) auditFlags(t *testing.T, namespaces []string) []string {
	policy := filepath.Join(os.Getenv(scratchVariable), "audit-policy.yaml")
	check(t, os.WriteFile(policy, fmt.Appendf(nil, auditPolicy, strings.Join(namespaces, ", ")), 0o644))
	w.auditLog = filepath.Join(os.Getenv(scratchVariable), "audit.log")
	return []string{"--audit-policy-file=" + policy, "--audit-log-path=" + w.auditLog, "--audit-log-maxsize=4000"}
}

func (w *world) requestsInEmptyTenants(t *testing.T) int {
	return bytes.Count(must(os.ReadFile(w.auditLog))(t), []byte("\n"))
}

func (r *role) activeTenants() int {
	metrics := get(strings.TrimSuffix(r.readyURL, "readyz") + "metrics").body
	return sumMetric(metrics, "nswatch_tenants", func(line string) bool { return strings.Contains(line, `phase="active"`) })
}

// awaitTenant waits for the last binding of a tenant that has no environment.
func (w *world) awaitTenant(t *testing.T, name string) {
	t.Helper()
	eventually(t, "the bindings of "+name, func() error {
		_, err := w.Client.RbacV1().RoleBindings(name).Get(t.Context(), "nswatch-router", metav1.GetOptions{})
		return err
	})
}

func (w *world) measureEmptyTenants(t *testing.T, names []string) {
	type footprint struct{ tenants, pss, rss int }
	measure := func() map[string]footprint {
		all := map[string]footprint{}
		for name, r := range w.roles {
			all[name] = footprint{r.activeTenants(), r.memory(t, "Pss"), r.memory(t, "Rss")}
		}
		return all
	}
	time.Sleep(quiet)
	before, watchesBefore := measure(), w.openWatches(t)

	began := time.Now()
	for batch := range slices.Chunk(names, 250) {
		forEach(t, batch, w.createTenant)
		w.awaitTenant(t, batch[len(batch)-1])
	}
	for name, r := range w.roles {
		eventually(t, "the "+name+" to have every tenant", func() error {
			time.Sleep(100 * time.Millisecond) // Each scrape costs the role memory.
			if gained := r.activeTenants() - before[name].tenants; name != "storagesvc" && gained != len(names) {
				return fmt.Errorf("it has %d", gained)
			}
			return nil
		})
	}
	t.Logf("%d empty tenants were created, provisioned and taken up by every role in %v", len(names), time.Since(began).Round(100*time.Millisecond))
	if w.mode == "namespaced" {
		time.Sleep(quiet) // Their first lists are still on their way.
	}

	provisioning := w.requestsInEmptyTenants(t)
	time.Sleep(quiet)
	requests := w.requestsInEmptyTenants(t) - provisioning
	after, watches := measure(), w.openWatches(t)-watchesBefore
	var total, withRepeats float64
	var shares []string
	for _, name := range roleNames {
		withRepeats += float64(after[name].rss-before[name].rss) / 1e6
		gained := float64(after[name].pss-before[name].pss) / 1e6
		total, shares = total+gained, append(shares, fmt.Sprintf("%s %.1f", name, gained))
	}
	t.Logf("they added %d watches to %d, and caused %d requests in %v", watches, watchesBefore, requests, quiet)
	t.Logf("they added %.1f MB over all roles, as PSS (%s)", total, strings.Join(shares, ", "))
	t.Logf("or %.1f MB as a sum of RSS, which counts each page of the shared binary once per role", withRepeats)
	if w.mode == "cluster" && len(names) == 250 {
		t.Logf("target, under 15 MB of PSS: %s", verdict(total < 15))
	}
	if watchesBefore == 0 || provisioning == 0 {
		t.Error("the API server's metrics show no watch, or its audit log no request, at all")
	}
	if w.mode == "cluster" && (watches > 0 || requests > 0) {
		t.Error("an empty tenant must cost no watch and no periodic request")
	}
}

// measureLabelTo200 takes turns between a namespace that has its objects and
// gets the label, and one that has the label and gets its objects.
func (w *world) measureLabelTo200(t *testing.T) {
	labelled, floors := numbered("labelled", samples), numbered("floor", samples)
	forEach(t, labelled, func(name string) error { return errors.Join(w.createNamespace(name), w.createHello(name)) })
	forEach(t, floors, func(name string) error { return errors.Join(w.createTenant(name), w.createPackage(name)) })
	for _, name := range floors {
		w.awaitTenant(t, name)
	}
	timeTo200 := func(name string, act func() error) time.Duration {
		time.Sleep(300 * time.Millisecond) // The last sample's pool is replacing its pod.
		began := time.Now()
		check(t, act())
		w.serve(t, name+"/hello")
		return time.Since(began)
	}
	var label, floor []time.Duration
	for i := range samples {
		label = append(label, timeTo200(labelled[i], func() error { return w.Label(t.Context(), labelled[i]) }))
		floor = append(floor, timeTo200(floors[i], func() error {
			return errors.Join(w.createEnvironment(floors[i]), w.createFunction(floors[i], "hello", "poolmgr", ""))
		}))
	}
	report := func(name string, times []time.Duration) (median, longest time.Duration) {
		slices.Sort(times)
		median, longest = times[samples/2], times[samples-1]
		t.Logf("%s, %d tenants: p50 %d ms, p90 %d ms, longest %d ms", name, samples,
			median.Milliseconds(), times[samples*9/10].Milliseconds(), longest.Milliseconds())
		return median, longest
	}
	median, longest := report("label to 200", label)
	floorMedian, _ := report("the floor   ", floor)
	ratio := float64(median) / float64(floorMedian)
	t.Logf("ratio at p50: %.2fx; target, at most 1.15x: %s; none over 1 s: %s", ratio, verdict(ratio <= 1.15), verdict(longest <= time.Second))
}

// measureRouterRestart gives each tenant a route but no pool. A POST tells a
// route that is there (405) from one that is not (404), with no cold start.
func (w *world) measureRouterRestart(t *testing.T, names []string) {
	routed := func(name string) error {
		return send(http.MethodPost, routerURL+"/"+name+"/hello").want(http.StatusMethodNotAllowed)
	}
	forEach(t, names, func(name string) error {
		if _, err := w.Client.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{}); err != nil {
			if err := w.createTenant(name); err != nil {
				return err
			}
		}
		return w.createFunction(name, "hello", "poolmgr", "")
	})
	for _, name := range names {
		eventually(t, "the route of "+name, func() error { return routed(name) })
	}

	router := w.roles["router"]
	router.kill()
	began := time.Now()
	router.start(t)
	router.await(t, router.probeURL)
	ready := time.Since(began)
	forEach(t, names, routed)
	t.Logf("a restarted router had the routes of all %d tenants when it said it was ready, after %d ms", len(names), ready.Milliseconds())
}
