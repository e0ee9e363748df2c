package informers_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	stock "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/informers"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

type watchBody struct {
	io.ReadCloser
	onClose func()
}

func (b watchBody) Close() error {
	b.onClose()
	return b.ReadCloser.Close()
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools that the first only aged.
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

// footprint runs the informers that build returns, and measures them once each
// has synced and is watching.
func footprint(b *testing.B, pods, wantWatches int, build func(kubernetes.Interface) []cache.SharedIndexInformer) (bytes, watches float64) {
	var watching atomic.Int64
	config, _ := asExecutor(b)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(request *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if err == nil && request.URL.Query().Has("watch") {
				watching.Add(1)
				response.Body = watchBody{response.Body, sync.OnceFunc(func() { watching.Add(-1) })}
			}
			return response, err
		})
	})
	client, err := kubernetes.NewForConfig(config)
	testutil.Check(b, err)

	before := liveBytes()
	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	all := build(client)
	for _, informer := range all {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{})
		testutil.Check(b, err)
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	testutil.Check(b, cluster.Eventually(ctx, func() error {
		held := 0
		for _, informer := range all {
			held += len(informer.GetStore().ListKeys())
		}
		if held != pods || watching.Load() < int64(wantWatches) {
			return fmt.Errorf("%d pods and %d watches", held, watching.Load())
		}
		return nil
	}))
	return liveBytes() - before, float64(watching.Load())
}

// BenchmarkFootprint compares one resource's informer in cluster mode with an
// informer per tenant. Run it with -benchtime=1x.
func BenchmarkFootprint(b *testing.B) {
	var tenants []string
	for _, size := range []int{100, 1000} {
		pods := size / 10
		for len(tenants) < size {
			tenants = append(tenants, newNamespace(b, map[string]string{"footprint": "yes"}))
			if len(tenants)%10 == 0 {
				createPod(b, tenants[len(tenants)-1])
			}
		}
		b.Run(fmt.Sprint("tenants=", size), func(b *testing.B) {
			manager := open(b, nswatch.Options{Selector: "footprint"})
			testutil.Check(b, manager.WaitSynced(b.Context()))
			following := func(client kubernetes.Interface) []cache.SharedIndexInformer {
				factory := informers.NewSharedInformerFactoryForNamespaces(client, informers.Follow(manager), informers.Options{})
				return []cache.SharedIndexInformer{factory.Core().V1().Pods().Informer()}
			}
			perTenant := func(client kubernetes.Interface) (all []cache.SharedIndexInformer) {
				for _, tenant := range tenants {
					all = append(all, stock.NewSharedInformerFactoryWithOptions(client, 0, stock.WithNamespace(tenant)).Core().V1().Pods().Informer())
				}
				return all
			}
			// The first run pays for the connection and the codecs, which both then share.
			footprint(b, pods, 1, following)
			ours, ourWatches := footprint(b, pods, 1, following)
			theirs, theirWatches := footprint(b, pods, size, perTenant)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ourWatches, "watches")
			b.ReportMetric(theirWatches, "peer-watches")
			b.ReportMetric(ours/1e3, "kB")
			b.ReportMetric(theirs/1e3, "peer-kB")
			b.ReportMetric(theirs/ours, "times-smaller")
		})
	}
}
