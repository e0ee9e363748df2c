package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// servedCondition returns the zero value for a namespace that has none.
func servedCondition(t *testing.T, tenant string) corev1.NamespaceCondition {
	t.Helper()
	namespace, err := plane.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{})
	testutil.Check(t, err)
	for _, condition := range namespace.Status.Conditions {
		if condition.Type == "FissionServed" {
			return condition
		}
	}
	return corev1.NamespaceCondition{}
}

// waitForCondition waits for this status and reason, with each of the words in the message.
func waitForCondition(t *testing.T, tenant, status, reason string, words ...string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		got := servedCondition(t, tenant)
		if string(got.Status) != status || got.Reason != reason || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(got.Message, word) }) {
			return fmt.Errorf("want %s, %s, with %q; %s has %+v", status, reason, words, tenant, got)
		}
		return nil
	})
}

// announces waits until each Lease of a role holds this text in its announcement.
func announces(t *testing.T, role nswatch.Role, text string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		leases, err := plane.Client.CoordinationV1().Leases(fissionNS).List(t.Context(), metav1.ListOptions{LabelSelector: "nswatch.fission.io/role=" + string(role)})
		testutil.Check(t, err)
		for _, lease := range leases.Items {
			if announcement := lease.Annotations["nswatch.fission.io/announcement"]; !strings.Contains(announcement, text) {
				return fmt.Errorf("%s announces %s, without %s", lease.Name, announcement, text)
			}
		}
		if len(leases.Items) == 0 {
			return fmt.Errorf("the %s has not announced itself", role)
		}
		return nil
	})
}

func TestConditionFollowsATenantsLife(t *testing.T) {
	useChart(t, defaultValues)
	roles := []runningRole{startRole(t, nswatch.RoleExecutor), startRole(t, nswatch.RoleRouter), startRole(t, nswatch.RoleTimer)}
	announces(t, nswatch.RoleTimer, `"fission.io/managed=true"`)
	tenant := newTenant(t)
	testutil.Check(t, errOf(plane.Kubectl(t.Context(), "", "wait", "--for=condition=FissionServed", "--timeout=60s", "namespace/"+tenant)))

	// Whenever it is True, every role has heard.
	for round := range 3 {
		if round > 0 {
			testutil.Check(t, plane.Label(t.Context(), tenant))
		}
		waitForCondition(t, tenant, "True", "Served")
		for _, r := range roles {
			if record, err := r.Record(tenant); err != nil || !record.IsActive() {
				t.Errorf("it is served, but a role has %+v, %v", record, err)
			}
		}
		testutil.Check(t, plane.Unlabel(t.Context(), tenant))
		waitForCondition(t, tenant, "False", "Unlabelled")
	}

	dying := newTenant(t)
	waitForCondition(t, dying, "True", "Served")
	testutil.Check(t, plane.Terminate(t.Context(), dying))
	waitForCondition(t, dying, "False", "Terminating")
}

func TestTenantThatIsHeldBackGetsTheCauseALogLineAndAnEvent(t *testing.T) {
	useChart(t, defaultValues)
	refused, unconfirmed := newNamespace(t, "refused"), newNamespace(t, "unconfirmed")
	var mended atomic.Bool
	serveWebhook(t, func(_ context.Context, write *admissionRequest) (string, error) {
		if write.Namespace == refused && write.Name == "nswatch-fetcher" && !mended.Load() {
			return "", errors.New("no fetcher here")
		}
		return "", nil
	})
	executor := startRole(t, nswatch.RoleExecutor)
	startRole(t, nswatch.RoleRouter)
	testutil.Check(t, errOf(openRole(t, nswatch.RoleTimer).Subscribe("timers", nswatch.Funcs{AddFunc: func(_ context.Context, record nswatch.NamespaceRecord) error {
		if record.Name == unconfirmed && !mended.Load() {
			return errors.New("the clock has stopped")
		}
		return nil
	}})))
	announces(t, nswatch.RoleTimer, `"synced":true`)
	labelAll(t, []string{refused, unconfirmed})
	healthy := newTenant(t)
	waitForCondition(t, healthy, "True", "Served")

	waitForCondition(t, refused, "False", "NotProvisioned", "nswatch-fetcher")
	waitForCondition(t, unconfirmed, "False", "NotConfirmed", "timer", "the clock has stopped")
	warnings := func(tenant string) []corev1.Event {
		events, err := plane.Client.CoreV1().Events(tenant).List(t.Context(),
			metav1.ListOptions{FieldSelector: "type=Warning,reason=NotServed,involvedObject.kind=Namespace,involvedObject.name=" + tenant})
		testutil.Check(t, err)
		return events.Items
	}
	for tenant, cause := range map[string]string{refused: "nswatch-fetcher", unconfirmed: "timer"} {
		executor.log.says(t, tenant+" is not served")
		testutil.Eventually(t, func() error {
			if events := warnings(tenant); len(events) == 0 || !strings.Contains(events[0].Message, cause) {
				return fmt.Errorf("want a warning that names %s: %v", cause, events)
			}
			return nil
		})
	}

	mended.Store(true)
	for _, tenant := range []string{refused, unconfirmed} {
		waitForCondition(t, tenant, "True", "Served")
		if count := len(warnings(tenant)); count > 3 {
			t.Errorf("%s got %d warnings for one cause", tenant, count)
		}
	}
}

func TestTenantIsNotServedWithoutARouter(t *testing.T) {
	useChart(t, defaultValues)
	startRole(t, nswatch.RoleExecutor)
	tenant := newTenant(t)
	waitForCondition(t, tenant, "False", "NotConfirmed", "router")
	startRole(t, nswatch.RoleRouter)
	waitForCondition(t, tenant, "True", "Served")
}

func TestConditionTurnsFalseOnceTheRouterHasBeenGoneForAWhile(t *testing.T) {
	if !fullSize {
		t.Skip("it waits out the 30 seconds for which a True condition stands: set NSWATCH_FULL_SIZE=1 to run it")
	}
	useChart(t, defaultValues)
	startRole(t, nswatch.RoleExecutor)
	router := startRole(t, nswatch.RoleRouter)
	tenant := newTenant(t)
	waitForCondition(t, tenant, "True", "Served")
	stop(t, router)
	time.Sleep(20 * time.Second)
	if got := servedCondition(t, tenant); got.Status != "True" {
		t.Errorf("a restart's worth of time turned the condition to %+v", got)
	}
	waitForCondition(t, tenant, "False", "NotConfirmed", "router")
}

func TestIdleTenantCostsNoRequestAndARestartNoWrite(t *testing.T) {
	useChart(t, defaultValues)
	p := newProxy(t, nil)
	start := func() []runningRole {
		return []runningRole{startRole(t, nswatch.RoleExecutor, p.carries), startRole(t, nswatch.RoleRouter, p.carries)}
	}
	// A new tenant is served only once both roles have caught up.
	caughtUp := func() { waitForCondition(t, newTenant(t), "True", "Served") }
	roles, tenants := start(), newNamespaces(t, "idle", size(10, 200))
	labelAll(t, tenants)
	for _, tenant := range tenants {
		waitForCondition(t, tenant, "True", "Served")
	}
	caughtUp()
	aboutThem := func(r request) bool { return strings.HasPrefix(r.namespace, "idle-") }
	all := func(request) bool { return true }
	before := len(p.requests(all))

	// At full size, this outlasts every timer of the roles'.
	time.Sleep(size(time.Second, 70*time.Second))
	caughtUp()
	since := p.requests(all)[before:]
	if i := slices.IndexFunc(since, aboutThem); i >= 0 {
		t.Errorf("an idle tenant cost a request: %+v", since[i])
	}

	before = len(p.requests(all))
	for _, r := range roles {
		stop(t, r)
	}
	start()
	caughtUp()
	since = p.requests(all)[before:]
	if i := slices.IndexFunc(since, func(r request) bool { return aboutThem(r) && r.isWrite() }); i >= 0 {
		t.Errorf("a restart wrote in a tenant: %+v", since[i])
	}
	announcements := len(slices.DeleteFunc(since, func(r request) bool { return r.resource != "leases" || r.verb != "PATCH" }))
	t.Logf("the restart with %d tenants wrote Leases %d times", len(tenants), announcements)
	if announcements >= max(len(tenants), 30) {
		t.Error("the restart cost an announcement for each tenant")
	}
}
