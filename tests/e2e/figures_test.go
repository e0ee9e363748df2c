//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

// Times and memory are printed beside their targets and never fail the run,
// since they depend on the machine. Counts do fail it.

const (
	samples = 50
	// quiet spans two rounds of the executor's reapers, and a renewal of each role's Lease.
	quiet = 11 * time.Second
)

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// sumMetric adds up the samples of a Prometheus text that have a label, given as name="value".
func sumMetric(text, name, label string) (sum int) {
	for line := range strings.Lines(text) {
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) && strings.Contains(line, label) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			sum += int(value)
		}
	}
	return sum
}

func (r role) activeTenants() int {
	return sumMetric(get(r.statusURL("/metrics")).body, "nswatch_tenants", `phase="active"`)
}

// emptyTenants makes them once, and returns when all are served.
func (w *world) emptyTenants(t *testing.T) []string {
	if w.empty == nil {
		names := numbered("empty", given.tenants)
		for batch := range slices.Chunk(names, 250) {
			w.namespacesUntil(t, w.all, labelled, batch...)
			w.awaitAllServed(t, batch)
		}
		w.empty = names
	}
	return w.empty
}

// requestsIn returns what ServiceAccounts have asked in or about some namespaces since a mark.
func (w *world) requestsIn(t *testing.T, mark int64, namespaces []string) []node.Request {
	among := map[string]bool{}
	for _, name := range namespaces {
		among[name] = true
	}
	return slices.DeleteFunc(testutil.Must(w.Requests(mark))(t), func(r node.Request) bool { return !among[r.Namespace()] })
}

// addedWatches counts those that ServiceAccounts have opened since a mark, less those that have ended.
func (w *world) addedWatches(t *testing.T, mark int64) (added int) {
	for _, r := range testutil.Must(w.Requests(mark))(t) {
		if r.Verb == "watch" {
			added += map[string]int{"ResponseStarted": 1, "ResponseComplete": -1}[r.Stage]
		}
	}
	return added
}

func (w *world) measureEmptyTenants(t *testing.T) {
	roles := slices.DeleteFunc(testutil.Must(w.roles())(t), func(r role) bool { return r.name() == "webhook" })
	memory := func(field string) (each []float64) {
		for _, r := range roles {
			each = append(each, float64(r.memory(t, field))/1e6)
		}
		return each
	}
	time.Sleep(quiet)
	pssBefore, rssBefore := memory("Pss"), memory("Rss")

	began, start := time.Now(), testutil.Must(w.AuditMark())(t)
	names := w.emptyTenants(t)
	subject := fmt.Sprint(len(names), " empty tenants: ")
	w.figure(t, subject+"created and served after", "%.1f s", time.Since(began).Seconds())
	if given.mode == "namespaced" {
		time.Sleep(quiet) // Their first lists are still on their way.
	}

	idle := testutil.Must(w.AuditMark())(t)
	time.Sleep(quiet)
	pss, rss := memory("Pss"), memory("Rss")
	all, requests := w.requestsIn(t, start, names), w.requestsIn(t, idle, names)
	watches := len(slices.DeleteFunc(slices.Clone(all), func(r node.Request) bool { return r.Verb != "watch" }))
	// Elsewhere a few watches are always being renewed.
	elsewhere := w.addedWatches(t, start) - watches
	testutil.Check(t, unless(elsewhere <= 5 || given.mode != "cluster", "%d watches were added outside the tenants", elsewhere))
	w.figure(t, subject+fmt.Sprint("added watches; requests in ", quiet), "%d; %d", watches, len(requests))
	testutil.Check(t, unless(len(all) >= len(names), "the audit log shows only %d requests in these tenants", len(all)))
	if given.mode == "cluster" && (watches > 0 || len(requests) > 0) {
		t.Errorf("an empty tenant must cost no watch and no periodic request: %+v", requests[:min(len(requests), 5)])
	}

	var total, withRepeats float64
	var shares []string
	for i, r := range roles {
		total, withRepeats = total+pss[i]-pssBefore[i], withRepeats+rss[i]-rssBefore[i]
		shares = append(shares, fmt.Sprintf("%s %.1f", r.name(), pss[i]-pssBefore[i]))
		if r.followsTenants() && r.activeTenants() < len(names) {
			t.Errorf("the %s has only %d tenants", r.name(), r.activeTenants())
		}
	}
	w.figure(t, subject+"added memory", "%.1f MB", total)
	t.Logf("that is PSS (%s); as a sum of RSS it is %.1f MB", strings.Join(shares, ", "), withRepeats)
	if given.mode == "cluster" && len(names) == 250 {
		t.Logf("target, under 15 MB of PSS: %s", verdict(total < 15))
	}
}

func (w *world) restartWritesNothing(t *testing.T) {
	names := w.emptyTenants(t)
	mark := testutil.Must(w.AuditMark())(t)
	w.restartRoles(t)
	testutil.Check(t, w.Nswatch("wait", names[len(names)-1], "--for", "served").Want(0))
	time.Sleep(quiet)
	writes := slices.DeleteFunc(w.requestsIn(t, mark, names), func(r node.Request) bool { return !r.IsWrite() })
	w.figure(t, fmt.Sprint(len(names), " empty tenants: writes in them when every role restarts"), "%d", len(writes))
	testutil.Check(t, unless(len(writes) == 0, "a restart must write nothing per tenant: %+v", writes[:min(len(writes), 5)]))
	testutil.Check(t, unless(slices.ContainsFunc(testutil.Must(w.Requests(mark))(t), node.Request.IsWrite), "the audit log shows no write at all"))
	w.awaitAllServed(t, names)
}

// createStandIn makes the function hello, whose pod is left to the stand-in for the kubelet.
func (w *world) createStandIn(namespace string) error {
	return errors.Join(w.create(namespace, "environments", "env", standInEnvironment), w.createFunction(namespace, "hello", "poolmgr", fromCode))
}

// poller keeps its connection, so that its polling takes little from what is timed.
var poller = &http.Client{Timeout: patience, Transport: &http.Transport{}}

func timeTo200(t *testing.T, namespace string, act func(string) error) time.Duration {
	time.Sleep(300 * time.Millisecond) // The last sample's pool is replacing its pod.
	began := time.Now()
	testutil.Check(t, act(namespace))
	function := namespace + "/hello"
	eventually(t, "200 from "+function, func() error { return sendBy(poller, http.MethodGet, routerURL+"/"+function).from(function) })
	return time.Since(began)
}

// measureLabelTo200 takes turns between a namespace that has its objects and
// gets the label, and one that has the label and gets its objects.
func (w *world) measureLabelTo200(t *testing.T) {
	w.startStandInKubelet(t)
	waiting, floors := numbered("labelled", samples), numbered("floor", samples)
	w.namespaces(t, nil, waiting...)
	w.tenants(t, floors...)
	forEach(t, slices.Concat(waiting, floors), w.createPackage)
	forEach(t, waiting, w.createStandIn)
	w.awaitAllServed(t, floors)

	var label, floor []time.Duration
	for i := range samples {
		label = append(label, timeTo200(t, waiting[i], func(name string) error { return w.Label(t.Context(), name) }))
		floor = append(floor, timeTo200(t, floors[i], w.createStandIn))
	}
	slices.Sort(label)
	slices.Sort(floor)
	ratio, longest := float64(label[samples/2])/float64(floor[samples/2]), label[samples-1]
	w.figure(t, fmt.Sprint("Label to 200, p50 of ", samples), "%d ms", label[samples/2].Milliseconds())
	w.figure(t, fmt.Sprint("The floor, p50 of ", samples), "%d ms", floor[samples/2].Milliseconds())
	w.figure(t, "Ratio (target: at most 1.25x)", "%.2fx, %s", ratio, verdict(ratio <= 1.25))
	w.figure(t, "Longest label to 200 (target: 1 s)", "%d ms, %s", longest.Milliseconds(), verdict(longest <= time.Second))
}

// measureRouterRestart gives each tenant a route but no pool. A POST tells a
// route that is there (405) from one that is not (404), with no cold start.
func (w *world) measureRouterRestart(t *testing.T) {
	names, router := w.emptyTenants(t), w.role(t, "router")
	routed := func(name string) error {
		return send(http.MethodPost, router.url(8888, "/"+name+"/hello")).want(http.StatusMethodNotAllowed)
	}
	forEach(t, names, func(name string) error { return w.createFunction(name, "hello", "poolmgr", fromCode) })
	for _, name := range names {
		eventually(t, "the route of "+name, func() error { return routed(name) })
	}

	awaitProbe(t, w.kill(t, "router"))
	ready := time.Now()
	forEach(t, names, routed)
	w.awaitRestart(t, router)
	w.figure(t, fmt.Sprintf("A restarted router has %d tenants' routes after", len(names)), "%d ms", ready.Sub(w.role(t, "router").started(t)).Milliseconds())
}
