//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

// `make compare` measures the port beside Fission's own tenancy.mode=dynamic, each on a new node.

const (
	sideVariable   = "COMPARE_SIDE"
	resultVariable = "COMPARE_RESULT"
	realSamples    = 10
)

// measure is one row of the table. Target is the highest ratio that meets it, or 0.
type measure struct {
	Name          string
	Value, Target float64
	// IsCutShort says that the value is only how long was waited.
	IsCutShort bool
}

func (m measure) String() string {
	if m.IsCutShort {
		return fmt.Sprintf("not within %.0f", m.Value)
	}
	return fmt.Sprintf("%.4g", m.Value)
}

func compareSides() (err error) {
	if given.stockBundle == "" || given.minor < 27 {
		return errors.New("the comparison needs Fission v1.27 or later, and its stock bundle in E2E_STOCK_BUNDLE")
	}
	dir, err := os.MkdirTemp("", "nswatch-compare-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	var sides [2][]measure
	for i, side := range []string{"nswatch", "fission"} {
		result := filepath.Join(dir, side)
		if err := errors.Join(os.Setenv(sideVariable, side), os.Setenv(resultVariable, result)); err != nil {
			return err
		}
		if err := node.RunSelf("", os.Args[1:]...); err != nil {
			return err
		}
		text, err := os.ReadFile(result)
		if err := errors.Join(err, json.Unmarshal(text, &sides[i])); err != nil {
			return err
		}
	}
	fmt.Print("\n| Measure | nswatch | Fission's own | Ratio | Target |\n|---|---|---|---|---|\n")
	for i, ours := range sides[0] {
		theirs, ratio, target := sides[1][i], "", ""
		if theirs.Value > 0 && !ours.IsCutShort && !theirs.IsCutShort {
			ratio = fmt.Sprintf("%.2f", ours.Value/theirs.Value)
		}
		if ours.Target > 0 {
			target = fmt.Sprintf("%g, %s", ours.Target, verdict(!ours.IsCutShort && ours.Value <= ours.Target*theirs.Value))
		}
		fmt.Printf("| %s | %v | %v | %s | %s |\n", ours.Name, ours, theirs, ratio, target)
	}
	return nil
}

// tenancy is one side's way to make tenants.
type tenancy struct {
	*world
	label string
	leave func(name string) error
	// ready counts the tenants that it reports as such.
	ready    func(*testing.T) int
	measures []measure
}

func (s *tenancy) join(name string) error {
	return s.PatchLabels(context.Background(), name, map[string]any{s.label: "true"})
}

func (s *tenancy) record(t *testing.T, m measure) {
	t.Logf("%s: %v", m.Name, m)
	s.measures = append(s.measures, m)
}

func (w *world) withNswatch(t *testing.T) *tenancy {
	w.installed(func(*testing.T) {})(t)
	return &tenancy{world: w, label: tenantLabel,
		leave: func(name string) error { return w.Unlabel(t.Context(), name) },
		ready: func(t *testing.T) (count int) {
			for _, namespace := range testutil.Must(w.Client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{}))(t).Items {
				if node.Served(&namespace).Status == "True" {
					count++
				}
			}
			return count
		}}
}

func (w *world) withFissionsTenancy(t *testing.T) *tenancy {
	const label = "fission.io/enabled"
	w.installFission(t, release{bundle: given.stockBundle, values: "tenancy.mode=dynamic"})
	tenants := w.Dynamic.Resource(cluster.FissionResource("fissiontenants"))
	return &tenancy{world: w, label: label,
		// Its label only adds a tenant.
		leave: func(name string) error {
			return errors.Join(w.PatchLabels(t.Context(), name, map[string]any{label: nil}), tenants.Delete(t.Context(), name, metav1.DeleteOptions{}))
		},
		ready: func(t *testing.T) (count int) {
			for _, tenant := range testutil.Must(tenants.List(t.Context(), metav1.ListOptions{}))(t).Items {
				conditions, _, _ := unstructured.NestedSlice(tenant.Object, "status", "conditions")
				if slices.ContainsFunc(conditions, func(c any) bool {
					return c.(map[string]any)["type"] == "Ready" && c.(map[string]any)["status"] == "True"
				}) {
					count++
				}
			}
			return count
		}}
}

func TestBesideFissionsTenancy(t *testing.T) {
	install := map[string]func(*world, *testing.T) *tenancy{"nswatch": (*world).withNswatch, "fission": (*world).withFissionsTenancy}[os.Getenv(sideVariable)]
	if install == nil {
		t.Skip("this is a benchmark, which needs a Fission build: run make compare")
	}
	s := install(newWorld(t), t)
	defer s.explainFailure(t)
	s.measureRealPods(t)
	s.measureJoins(t)
	s.measureCrowds(t)
	testutil.Check(t, os.WriteFile(os.Getenv(resultVariable), marshal(t, s.measures), 0o644))
}

func (s *tenancy) timeJoins(t *testing.T, names []string) (sorted []float64, mean float64) {
	for _, name := range names {
		took := timeTo200(t, name, s.join).Seconds() * 1000
		sorted, mean = append(sorted, took), mean+took/float64(len(names))
	}
	slices.Sort(sorted)
	return sorted, mean
}

func (s *tenancy) measureRealPods(t *testing.T) {
	names := numbered("real", realSamples)
	s.namespaces(t, nil, names...)
	forEach(t, names, s.createHello)
	took, _ := s.timeJoins(t, names)
	s.record(t, measure{Name: fmt.Sprint("Label to 200 with a real pod, p50 of ", realSamples, " (ms)"), Value: took[realSamples/2]})

	began := time.Now()
	testutil.Check(t, s.leave(names[0]))
	err := poll("its pods to go", 50*time.Millisecond, 200*time.Millisecond, func() error {
		return unless(len(testutil.Must(s.Client.CoreV1().Pods(names[0]).List(t.Context(), metav1.ListOptions{}))(t).Items) == 0, "it has some")
	})
	s.record(t, measure{Name: "Unlabel to no pod left (s)", Value: time.Since(began).Seconds(), IsCutShort: err != nil})
}

func (s *tenancy) measureJoins(t *testing.T) {
	s.startStandInKubelet(t)
	names := numbered("labelled", samples)
	s.namespaces(t, nil, names...)
	forEach(t, names, func(name string) error { return errors.Join(s.createPackage(name), s.createStandIn(name)) })
	took, mean := s.timeJoins(t, names)
	s.record(t, measure{Name: fmt.Sprint("Label to 200, mean of ", samples, " (ms)"), Value: mean, Target: 0.5})
	s.record(t, measure{Name: "The same, p50", Value: took[samples/2]})
	s.record(t, measure{Name: "The same, the worst", Value: took[samples-1]})
}

func (s *tenancy) memory(t *testing.T) (megabytes float64) {
	time.Sleep(quiet)
	for _, r := range testutil.Must(s.roles())(t) {
		megabytes += float64(r.memory(t, "Pss")) / 1e6
	}
	return megabytes
}

func (s *tenancy) measureCrowds(t *testing.T) {
	names := numbered("empty", 10*given.tenants)
	before, mark, others, joined := s.memory(t), testutil.Must(s.AuditMark())(t), s.ready(t), 0
	for _, size := range []int{given.tenants, len(names)} {
		s.namespaces(t, nil, names[joined:size]...)
		patiently(t, "Kubernetes to prepare the namespaces", func() error {
			return failure(s.Client.CoreV1().ServiceAccounts(names[size-1]).Get(t.Context(), "default", metav1.GetOptions{}))
		})
		began := time.Now()
		forEach(t, names[joined:size], s.join)
		// Each look lists every tenant, so a larger crowd is looked at less often.
		period := time.Duration(size) * 2 * time.Millisecond
		for ready := s.ready(t); ready < others+size; {
			last := ready
			testutil.Check(t, poll("another tenant to be ready", period, period, func() error {
				time.Sleep(period)
				ready = s.ready(t)
				return unless(ready > last, "there are still %d", ready)
			}))
		}
		s.record(t, measure{Name: fmt.Sprint("A burst of ", size-joined, " is ready (s)"), Value: time.Since(began).Seconds(), Target: 1})
		s.record(t, measure{Name: fmt.Sprint(size, " empty tenants: added memory (MB)"), Value: s.memory(t) - before, Target: 0.25})
		s.record(t, measure{Name: fmt.Sprint(size, " empty tenants: added watches"), Value: float64(s.addedWatches(t, mark))})
		joined = size
	}
}
