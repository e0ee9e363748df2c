package cluster_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// behindProxy returns an administrator's kubeconfig whose requests pass through wrap.
func behindProxy(t *testing.T, wrap func(http.ResponseWriter, *http.Request, http.Handler)) string {
	t.Helper()
	server, err := url.Parse(plane.Admin.Host)
	testutil.Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(plane.Admin)
	testutil.Check(t, err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { wrap(w, r, proxy) }))
	t.Cleanup(front.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	testutil.Check(t, os.WriteFile(kubeconfig, fmt.Appendf(nil,
		`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, front.URL), 0o600))
	return kubeconfig
}

func TestCommandsMakeNoMoreRequestsForMoreTenants(t *testing.T) {
	first, _, _ := healthyTenant(t)
	var requests atomic.Int64
	kubeconfig := behindProxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		requests.Add(1)
		server.ServeHTTP(w, r)
	})
	// Each of these tenants lacks its objects, and has the same route.
	grow := func(tenants int) (counts [3]int64) {
		for range tenants {
			testutil.Check(t, errOf(plane.Dynamic.Resource(cluster.FissionResource("httptriggers")).Namespace(newTenant(t)).Create(t.Context(),
				fissionObject(t, "httptriggers", `{relativeurl: /hello, methods: [GET]}`), metav1.CreateOptions{})))
		}
		for i, command := range []struct {
			args []string
			exit int
		}{{[]string{"doctor"}, 1}, {[]string{"status"}, 0}, {[]string{"wait", first, "--for", "served"}, 0}} {
			start(t, commandPath(), append(command.args, "--kubeconfig", kubeconfig)...).exits(t, command.exit, nil)
			counts[i] = requests.Swap(0)
		}
		return counts
	}
	if few, many := grow(2), grow(20); few != many {
		t.Errorf("doctor, status and wait made %v requests for 3 tenants, and %v for 23", few, many)
	}
}

func TestCommandsLeaveABusyServerAloneForAsLongAsItAsks(t *testing.T) {
	tenant, _, _ := healthyTenant(t)
	for _, command := range []string{"doctor", "wait"} {
		var mutex sync.Mutex
		var times []time.Time
		kubeconfig := behindProxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			mutex.Lock()
			defer mutex.Unlock()
			if times = append(times, time.Now()); len(times) != 2 {
				server.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		start(t, commandPath(), command, tenant, "--kubeconfig", kubeconfig).exits(t, 0, nil)
		mutex.Lock()
		if pause := times[2].Sub(times[1]); pause < time.Second {
			t.Errorf("%s came back after %v", command, pause)
		}
		mutex.Unlock()
	}
}
