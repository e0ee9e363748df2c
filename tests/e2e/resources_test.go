//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"nswatch-tests/internal/testutil"
)

func init() { addStep(withEverythingOn, "Resources", (*world).resources) }

type resources struct {
	PodSeconds, CPUSeconds, MemoryByteSeconds, BuildSeconds float64
	StorageBytes                                            int
}

// resourcesOf adds up a tenant's events, and returns what they are for. Its storage is the latest.
func resourcesOf(t *testing.T, uid string) (sum resources, items []string) {
	events, _ := eventsOf(t, uid)
	slices.SortFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
	for _, e := range events {
		if d := e.Data; e.Type == resourcesType {
			sum = resources{sum.PodSeconds + d.PodSeconds, sum.CPUSeconds + d.CPUSeconds, sum.MemoryByteSeconds + d.MemoryByteSeconds, sum.BuildSeconds + d.BuildSeconds, sum.StorageBytes}
			if items = append(items, d.Kind+" "+d.Environment+" "+d.Function); d.Kind == "storage" {
				sum.StorageBytes = d.StorageBytes
			}
		}
	}
	slices.Sort(items)
	return sum, slices.Compact(items)
}

// followPods returns what adds up a tenant's pods, by the times in their own statuses, once all have gone.
func (w *world) followPods(t *testing.T, tenant string) (total func() (sum resources, pods int)) {
	var mu sync.Mutex
	last := map[types.UID]*corev1.Pod{}
	note := func(object any) {
		mu.Lock()
		defer mu.Unlock()
		if pod, isPod := object.(*corev1.Pod); isPod && pod.Status.StartTime != nil {
			last[pod.UID] = pod
		}
	}
	pods := informers.NewSharedInformerFactoryWithOptions(w.Client, 0, informers.WithNamespace(tenant)).Core().V1().Pods().Informer()
	testutil.Must(pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, pod any) { note(pod) }, DeleteFunc: note}))(t)
	go pods.RunWithContext(t.Context())
	return func() (sum resources, _ int) {
		mu.Lock()
		defer mu.Unlock()
		for _, pod := range last {
			seconds := 0.0
			for _, container := range pod.Status.ContainerStatuses {
				if ended := container.State.Terminated; ended != nil {
					seconds = max(seconds, ended.FinishedAt.Sub(pod.Status.StartTime.Time).Seconds())
				}
			}
			sum.PodSeconds += seconds
			for _, container := range pod.Spec.Containers {
				sum.CPUSeconds += seconds * container.Resources.Requests.Cpu().AsApproximateFloat64()
				sum.MemoryByteSeconds += seconds * container.Resources.Requests.Memory().AsApproximateFloat64()
			}
		}
		return sum, len(last)
	}
}

func (w *world) resources(t *testing.T) {
	const tenant = "metered"
	w.installForStrangers(t, "--set", "usage.intervalSeconds=10")
	total := w.followPods(t, tenant)
	w.namespaces(t, map[string]string{tenantLabel: "true", planLabel: "warm"}, tenant)
	testutil.Check(t, errors.Join(w.createHelloWith(tenant, withBuilder+", terminationGracePeriod: 1"), w.createFunction(tenant, "own", "newdeploy", fromCode)))
	uid, began := w.uid(t, tenant), time.Now()
	awaitServed(t, tenant+"/hello")

	t.Run("BuildsAndStorage", func(t *testing.T) {
		queued := time.Now()
		testutil.Check(t, w.createBuild(tenant, "slow", "5s"))
		w.awaitBuildStatus(t, tenant, "slow", "succeeded")
		took := time.Since(queued).Seconds()
		testutil.Must(w.storageFrom(t, tenant).Upload(largeCode))(t)
		patiently(t, "their events", func() error {
			sum, _ := resourcesOf(t, uid)
			return unless(5 <= sum.BuildSeconds && sum.BuildSeconds <= took && len(largeCode) < sum.StorageBytes && sum.StorageBytes < len(largeCode)+1024,
				"a build of 5 to %.0f s and an archive of %d bytes are billed as %+v", took, len(largeCode), sum)
		})
	})

	random, wasKilled := rand.New(rand.NewPCG(22, 0)), false
	for ; time.Since(began) < given.billedTime; time.Sleep(time.Duration(5+random.IntN(20)) * time.Second) {
		if !wasKilled && time.Since(began) > given.billedTime/3 {
			w.awaitRestart(t, w.kill(t, "executor"))
			wasKilled = true
		}
		selector := []string{"functionName=hello", "functionName=own", "managed=true", "owner=buildermgr"}[random.IntN(4)]
		testutil.Check(t, w.Client.CoreV1().Pods(tenant).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: selector}))
		awaitServed(t, tenant+"/hello")
	}
	w.setLabel(t, tenant, suspendedLabel, "true")
	patiently(t, "its pods to go", func() error { return unless(len(w.podsOf(t, tenant, "")) == 0, "some stay") })
	time.Sleep(20 * time.Second) // The last interval, and its way to the receiver.

	want, pods := total()
	got, items := resourcesOf(t, uid)
	ratios := []float64{got.PodSeconds / want.PodSeconds, got.CPUSeconds / want.CPUSeconds, got.MemoryByteSeconds / want.MemoryByteSeconds}
	w.figure(t, fmt.Sprintf("Pod, CPU and memory seconds billed over %v with one kill, against the pods' own times (target: within 2%%)", given.billedTime),
		"%.4f, of %d pods and %.0f s", ratios, pods, want.PodSeconds)
	testutil.Check(t, unless(wasKilled && !slices.ContainsFunc(ratios, func(ratio float64) bool { return !(math.Abs(ratio-1) <= 0.02) }), "billed %+v, want %+v", got, want))
	wantItems := []string{"build env ", "builder env ", "function env hello", "function env own", "pool env ", "storage  "}
	testutil.Check(t, unless(slices.Equal(items, wantItems), "the events are for %q", items))
}
