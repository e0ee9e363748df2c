package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// tenantWrites is how many objects a tenant gets with the default values: also three accounts, four policies and a quota.
const tenantWrites = boundRoles + 8

// provisions says whether a request writes one of the objects that a tenant gets.
func provisions(r request) bool {
	return r.isWrite() && slices.Contains([]string{"rolebindings", "serviceaccounts", "networkpolicies", "resourcequotas"}, r.resource) && r.namespace != fissionNS
}

// tries counts, for each tenant, the writes of the object that was tried most.
func tries(writes []request) (total int) {
	perObject, perTenant := map[[3]string]int{}, map[string]int{}
	for _, write := range writes {
		object := [3]string{write.namespace, write.resource, write.name}
		perObject[object]++
		perTenant[write.namespace] = max(perTenant[write.namespace], perObject[object])
	}
	for _, count := range perTenant {
		total += count
	}
	return total
}

// failForAWhile labels tenants in which every write fails, and checks that their
// retries share one budget. A slow machine only makes fewer of them.
func failForAWhile(t *testing.T, p *proxy, tenants []string) (allowed int) {
	t.Helper()
	start := time.Now()
	labelAll(t, tenants)
	testutil.Eventually(t, func() error {
		tried := map[string]bool{}
		for _, write := range p.requests(provisions) {
			tried[write.namespace] = true
		}
		if len(tried) < len(tenants) {
			return fmt.Errorf("only %d tenants were tried", len(tried))
		}
		return nil
	})
	time.Sleep(size(3*time.Second, 20*time.Second))
	writes, took := p.requests(provisions), time.Since(start)

	// A first try and a quick retry each, then the budget of client-go's workqueue: 100, and 10 a second.
	allowed = 2*len(tenants) + 100 + int(10*took.Seconds())
	t.Logf("%d tenants in %v: %d tries, %d writes, %d connections", len(tenants), took, tries(writes), len(writes), p.Connections.Load())
	if got := tries(writes); got > allowed {
		t.Errorf("%d tries, want at most %d", got, allowed)
	}
	if most := tenantWrites*len(tenants) + 4*allowed; len(writes) > most {
		t.Errorf("%d writes, want at most %d: a retry should not send again all that a tenant lacks", len(writes), most)
	}
	return allowed
}

func recovers(t *testing.T, m nswatch.NamespaceManager, tenants []string) {
	t.Helper()
	start := time.Now()
	waitUntilActive(t, m, tenants)
	t.Logf("all were provisioned %v after the cause went", time.Since(start))
}

func TestRefusedTenantsShareOneBudgetOfRetries(t *testing.T) {
	useChart(t, defaultValues)
	refused, newcomer := newNamespaces(t, "refused", size(40, 200)), newNamespace(t, "newcomer")
	var mended, lagged atomic.Bool
	serveWebhook(t, func(_ context.Context, write *admissionRequest) (string, error) {
		if write.Namespace != newcomer && !mended.Load() {
			return "", errors.New("not in this namespace")
		}
		// As the guard does when it has not heard of the label yet.
		if write.Namespace == newcomer && write.Name == "nswatch-executor" && !lagged.Swap(true) {
			return "", errors.New("not yet")
		}
		return "", nil
	})
	p := newProxy(t, nil)
	m := startProvisioner(t, p.carries)
	failForAWhile(t, p, refused)

	testutil.Check(t, plane.Label(t.Context(), newcomer))
	waitForPhase(t, m, newcomer, nswatch.NamespacePhaseActive)
	writes := p.requests(provisions)
	isLagged := func(r request) bool { return r.namespace == newcomer && r.name == "nswatch-executor" }
	writes = writes[slices.IndexFunc(writes, isLagged)+1:]
	if ahead := tries(writes[:slices.IndexFunc(writes, isLagged)]); ahead > len(refused)/2 {
		t.Errorf("a new tenant's first retry waited behind %d others", ahead)
	}

	mended.Store(true)
	recovers(t, m, refused)
}

func TestUnauthorizedWritesShareTheBudgetAndReloadCredentialsInTurn(t *testing.T) {
	useChart(t, defaultValues)
	tenants := newNamespaces(t, "tenant", size(40, 200))
	var mended atomic.Bool
	p := newProxy(t, func(r request) int {
		if r.isWrite() && !mended.Load() {
			return http.StatusUnauthorized
		}
		return 0
	})
	reloads := filepath.Join(t.TempDir(), "reloads")
	m := startProvisioner(t, p.carries, func(_ *testing.T, options *nswatch.Options) {
		const version = "client.authentication.k8s.io/v1"
		config := options.RESTConfig
		credential := fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}`, version, config.BearerToken)
		config.BearerToken, config.ExecProvider = "", &clientcmdapi.ExecConfig{
			APIVersion: version, InteractiveMode: clientcmdapi.NeverExecInteractiveMode, Command: "sh",
			Args: []string{"-c", `printf '(' >>"$0"; sleep 0.002; printf ')' >>"$0"; echo "$1"`, reloads, credential},
		}
	})
	allowed := failForAWhile(t, p, tenants)
	connections := int(p.Connections.Load())
	runs, err := os.ReadFile(reloads)
	testutil.Check(t, err)
	count := strings.Count(string(runs), "(")
	t.Logf("%d reloads of the credentials", count)
	// Only new credentials are a reason to connect again.
	if connections > count+2 {
		t.Errorf("%d connections for %d reloads", connections, count)
	}
	if count < 2 || count > allowed || strings.Contains(string(runs), "((") {
		t.Errorf("want from 2 to %d reloads, one at a time; they began and ended as %s", allowed, runs)
	}

	mended.Store(true)
	recovers(t, m, tenants)
}

// Each request of a tenant's life gets 429 once. Load can only make the pause after it longer.
func TestEveryLoopHonoursRetryAfter(t *testing.T) {
	useChart(t, defaultValues)
	tenant := newTenant(t)
	busyOnce := func() *proxy {
		refusedAt := map[string]time.Time{}
		return newProxy(t, func(r request) int {
			key := fmt.Sprintln(r.verb, r.resource, r.namespace, r.name, r.query["fieldSelector"], r.query["labelSelector"])
			at, refused := refusedAt[key]
			if !refused {
				refusedAt[key] = time.Now()
				return http.StatusTooManyRequests
			}
			if pause := time.Since(at); pause < time.Second {
				t.Errorf("told to wait 1s, it came back after %v: %s", pause, key)
			}
			return 0
		})
	}
	options := as(t, routerAccount)
	options.WaitForRole = nswatch.RoleRouter
	busyOnce().carries(t, &options)
	router := open(t, options)
	p := busyOnce()
	options = as(t, executorAccount)
	options.Provision = true
	p.carries(t, &options)
	shortGrace(t, &options)
	open(t, options)

	// News of the tenant must not cut the pause short.
	testutil.Eventually(t, func() error {
		if len(p.requests(provisions)) == 0 {
			return errors.New("nothing was written yet")
		}
		return nil
	})
	_, _ = plane.Client.CoreV1().ServiceAccounts(tenant).Create(t.Context(), // The provisioner may be first.
		&corev1.ServiceAccount{ObjectMeta: named("fission-builder")}, metav1.CreateOptions{})
	waitForPhase(t, router, tenant, nswatch.NamespacePhaseActive)
	testutil.Check(t, plane.Unlabel(t.Context(), tenant))
	waitForBindings(t, tenant, 0)
}

func TestBrokenWatchesResumeWithoutAList(t *testing.T) {
	useChart(t, defaultValues)
	for _, code := range []int{0, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		t.Run(fmt.Sprint("a reset, then the status ", code), func(t *testing.T) {
			var failures atomic.Int64
			p := newProxy(t, func(r request) int {
				if r.verb == "watch" && failures.Add(-1) >= 0 {
					return code
				}
				return 0
			})
			options := as(t, routerAccount)
			options.WaitForRole = nswatch.RoleRouter
			p.carries(t, &options)
			router, provisioner := open(t, options), startProvisioner(t, p.carries)
			early := provisionedTenant(t, router)
			// Neither a request for the server's version nor one for the chart's ConfigMap grows with the cluster.
			isList := func(r request) bool {
				return r.verb == "list" && r.query.Get("limit") != "1" && r.resource != "configmaps"
			}
			before := len(p.requests(isList))

			failures.Store(int64(len(p.requests(func(r request) bool { return r.verb == "watch" }))))
			p.CloseClientConnections()
			testutil.Check(t, plane.Client.RbacV1().RoleBindings(early).Delete(t.Context(), "nswatch-timer", metav1.DeleteOptions{}))
			provisionedTenant(t, router)
			waitForBindings(t, early, boundRoles)
			testutil.Check(t, errors.Join(router.WaitHealthy(patient(t)), provisioner.WaitHealthy(patient(t))))
			if lists := p.requests(isList)[before:]; len(lists) > 0 {
				t.Errorf("%d lists: %v", len(lists), lists)
			}
		})
	}
}
