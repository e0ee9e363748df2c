package cluster_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// needs samples what each of Fission's accounts does in a tenant, and what it must not be able to.
var needs = map[string]struct{ allowed, refused string }{
	"fission-fetcher":      {"get packages.fission.io, get secrets, get configmaps, get pods, create events", "list secrets, create pods"},
	"fission-builder":      {"get packages.fission.io, get secrets, get configmaps", "list secrets, update packages.fission.io"},
	"fission-executor":     {"get functions.fission.io, update functions.fission.io/status, create deployments.apps, update deployments.apps/scale, patch pods, delete services, watch secrets, create horizontalpodautoscalers.autoscaling", "update secrets, delete secrets, create pods/exec"},
	"fission-buildermgr":   {"update packages.fission.io, get environments.fission.io, create deployments.apps, create services", "create secrets"},
	"fission-router":       {"get httptriggers.fission.io, update httptriggers.fission.io/status, get functions.fission.io", "get secrets, create pods"},
	"fission-timer":        {"get timetriggers.fission.io", "get secrets, list pods"},
	"fission-kubewatcher":  {"get kuberneteswatchtriggers.fission.io, watch pods, watch jobs.batch", "create pods"},
	"fission-kafka":        {"get messagequeuetriggers.fission.io, get secrets", "get httptriggers.fission.io"},
	"fission-keda":         {"get messagequeuetriggers.fission.io, create scaledobjects.keda.sh, create deployments.apps, get secrets", "list secrets"},
	"fission-canaryconfig": {"update canaryconfigs.fission.io, update httptriggers.fission.io", "get secrets"},
	"fission-fluentbit":    {"get pods", "get secrets, delete pods"},
}

func TestTheLabelAloneGivesEachAccountItsRightsThereAndNowhereElse(t *testing.T) {
	useChart(t, defaultValues)
	plain := newNamespace(t, "plain")
	m := startProvisioner(t)
	tenant, neighbour := provisionedTenant(t, m), provisionedTenant(t, m)

	for name, need := range needs {
		a := account{fissionNS, name}
		if name == "fission-fetcher" || name == "fission-builder" {
			a.namespace = tenant
			testutil.Check(t, errOf(plane.Client.CoreV1().ServiceAccounts(tenant).Get(t.Context(), name, metav1.GetOptions{})))
			a.cannot(t, neighbour, need.allowed)
		}
		a.can(t, tenant, need.allowed)
		a.cannot(t, tenant, need.refused+", create roles.rbac.authorization.k8s.io, create serviceaccounts/token")
		if a != executorAccount {
			a.cannot(t, tenant, "create rolebindings.rbac.authorization.k8s.io, create serviceaccounts")
		}
		for _, elsewhere := range []string{plain, "kube-system", fissionNS, ""} {
			a.cannot(t, elsewhere, need.allowed+", list secrets, watch secrets, list configmaps, watch configmaps")
		}
	}
	account{fissionNS, "fission-storagesvc"}.can(t, "", "list packages.fission.io")
	account{fissionNS, "fission-storagesvc"}.cannot(t, tenant, "get packages.fission.io, get secrets")

	// The same with a real token and a real request.
	executor := clientOf(t, fissionNS, "fission-executor")
	testutil.Check(t, errOf(executor.AppsV1().Deployments(tenant).Create(t.Context(), poolDeployment(t), dryCreate)))
	wantRefusal(t, "secrets elsewhere", errOf(executor.CoreV1().Secrets(plain).List(t.Context(), metav1.ListOptions{})), byRBAC)
}

func TestProvisionerSparesReservedNamespaces(t *testing.T) {
	useChart(t, defaultValues)
	labelForNow(t, "kube-system")
	labelForNow(t, fissionNS)
	before := attemptedWrites(t)
	m := startProvisioner(t)
	for _, name := range []string{"kube-system", fissionNS} {
		if err := m.EnsureNamespaceSA(patient(t), name); !errors.Is(err, nswatch.ErrRefused) {
			t.Errorf("%s: err = %v", name, err)
		}
	}
	if writes := attemptedWrites(t) - before; writes != 0 {
		t.Errorf("it tried %d writes", writes)
	}
}

func TestEnsureNamespaceSA(t *testing.T) {
	for _, running := range []bool{false, true} {
		t.Run(fmt.Sprintf("provisioner running=%v", running), func(t *testing.T) {
			useChart(t, defaultValues)
			static, plain, dying := newNamespace(t, "static"), newNamespace(t, "plain"), newTenant(t)
			testutil.Check(t, plane.Terminate(t.Context(), dying))
			options := as(t, executorAccount)
			options.Provision = running
			options.StaticNamespaces = []string{static}
			m := open(t, options)

			// With no pause after the label, admission may not know of it yet.
			tenant := newTenant(t)
			testutil.Check(t, m.EnsureNamespaceSA(patient(t), tenant))
			if got := len(ourBindings(t, tenant)); got != boundRoles {
				t.Errorf("it returned with %d bindings of %d", got, boundRoles)
			}
			testutil.Check(t, m.WaitSynced(patient(t)))
			waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)

			before := attemptedWrites(t)
			testutil.Check(t, m.EnsureNamespaceSA(patient(t), tenant))
			testutil.Check(t, m.EnsureNamespaceSA(patient(t), static))
			for _, name := range []string{plain, dying, "absent"} {
				if err := m.EnsureNamespaceSA(patient(t), name); !errors.Is(err, nswatch.ErrRefused) || !strings.Contains(err.Error(), name) {
					t.Errorf("%s: err = %v", name, err)
				}
			}
			if err := m.EnsureNamespaceSA(patient(t), "../kube-system"); !errors.Is(err, nswatch.ErrInvalidArgument) {
				t.Errorf("a path for a name: err = %v", err)
			}
			if writes := attemptedWrites(t) - before; writes != 0 {
				t.Errorf("it tried %d writes with nothing to do", writes)
			}
		})
	}
}

func TestEachRoleWaitsForItsOwnRights(t *testing.T) {
	useChart(t, defaultValues)
	tenant := newTenant(t)
	probes := map[nswatch.Role]string{nswatch.RoleCanaryconfig: "get canaryconfigs.fission.io", nswatch.RoleLogger: "get pods"}
	accounts := map[nswatch.Role]account{nswatch.RoleLogger: {fissionNS, "fission-fluentbit"}}
	managers := map[nswatch.Role]nswatch.NamespaceManager{}
	for _, role := range []nswatch.Role{nswatch.RoleExecutor, nswatch.RoleRouter, nswatch.RoleBuildermgr, nswatch.RoleTimer,
		nswatch.RoleKubewatcher, nswatch.RoleKafka, nswatch.RoleKeda, nswatch.RoleCanaryconfig, nswatch.RoleLogger} {
		if role != nswatch.RoleLogger {
			accounts[role] = account{fissionNS, "fission-" + string(role)}
		}
		if probes[role] == "" {
			probes[role] = "get functions.fission.io"
		}
		options := as(t, accounts[role])
		options.WaitForRole = role
		managers[role] = open(t, options)
		testutil.Check(t, managers[role].WaitSynced(patient(t)))
		waitForPhase(t, managers[role], tenant, nswatch.NamespacePhaseDiscovered)
	}

	bind(t, tenant, ourBinding(t, tenant, "timer"))
	waitForPhase(t, managers[nswatch.RoleTimer], tenant, nswatch.NamespacePhaseActive)
	heard := &history{}
	for role, m := range managers {
		if m.IsTenant(tenant) != (role == nswatch.RoleTimer) {
			t.Errorf("with only the timer bound, the %s serves the tenant: %v", role, m.IsTenant(tenant))
		}
		testutil.Check(t, errOf(m.Subscribe("probe", nswatch.Funcs{AddFunc: func(_ context.Context, record nswatch.NamespaceRecord) error {
			heard.add(string(role), fmt.Sprint("refused: ", accounts[role].rights(t, record.Name, probes[role], true)))
			return nil
		}})))
	}

	startProvisioner(t)
	for role := range managers {
		heard.is(t, string(role), "refused: <nil>")
	}
}

func TestDriftIsRepaired(t *testing.T) {
	useChart(t, defaultValues)
	tenant := provisionedTenant(t, startProvisioner(t))
	bindings := plane.Client.RbacV1().RoleBindings(tenant)
	want := ourBinding(t, tenant, "router")
	repaired := func() error {
		got, err := bindings.Get(t.Context(), want.Name, metav1.GetOptions{})
		if err == nil && (got.RoleRef != want.RoleRef || !reflect.DeepEqual(got.Subjects, want.Subjects) || !reflect.DeepEqual(got.Labels, want.Labels)) {
			return fmt.Errorf("the binding is still %v", got)
		}
		return err
	}

	testutil.Check(t, bindings.Delete(t.Context(), want.Name, metav1.DeleteOptions{}))
	testutil.Eventually(t, repaired)
	for _, edit := range []func(*rbacv1.RoleBinding){
		func(b *rbacv1.RoleBinding) { b.Subjects[0].Name = "intruder" },
		func(b *rbacv1.RoleBinding) {
			b.Subjects = append(b.Subjects, rbacv1.Subject{Kind: "User", Name: "intruder"})
		},
		func(b *rbacv1.RoleBinding) { b.Subjects = nil },
		func(b *rbacv1.RoleBinding) { b.Labels["nswatch.fission.io/role"] = "timer" },
		func(b *rbacv1.RoleBinding) { b.Labels = nil },
	} {
		edited := want.DeepCopy()
		edit(edited)
		testutil.Check(t, errOf(bindings.Update(t.Context(), edited, metav1.UpdateOptions{})))
		testutil.Eventually(t, repaired)
	}

	accounts := plane.Client.CoreV1().ServiceAccounts(tenant)
	testutil.Check(t, accounts.Delete(t.Context(), "fission-fetcher", metav1.DeleteOptions{}))
	testutil.Eventually(t, func() error { return errOf(accounts.Get(t.Context(), "fission-fetcher", metav1.GetOptions{})) })
}

// restartWritesNothing provisions tenants, restarts the provisioner, and counts its writes.
func restartWritesNothing(t *testing.T, count int) {
	m := startProvisioner(t)
	var tenants []string
	for range count {
		tenants = append(tenants, provisionedTenant(t, m))
	}
	stop(t, m)

	before := attemptedWrites(t)
	m = startProvisioner(t)
	for _, tenant := range tenants {
		waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)
	}
	if writes := attemptedWrites(t) - before; writes != 0 {
		t.Errorf("a restart with %d tenants tried %d writes", count, writes)
	}

	// Drift costs one write, however many tenants there are.
	start := time.Now()
	testutil.Check(t, plane.Client.RbacV1().RoleBindings(tenants[0]).Delete(t.Context(), "nswatch-router", metav1.DeleteOptions{}))
	waitForBindings(t, tenants[0], boundRoles)
	t.Logf("with %d tenants, a deleted binding was back after %v", count, time.Since(start))
	if writes := attemptedWrites(t) - before; writes != 1 {
		t.Errorf("the repair took %d writes", writes)
	}
	stop(t, m)
}

// NSWATCH_RESTART_TENANTS=1000 runs this at full size.
func TestRestartWritesNothing(t *testing.T) {
	useChart(t, defaultValues)
	count, err := strconv.Atoi(cmp.Or(os.Getenv("NSWATCH_RESTART_TENANTS"), "10"))
	testutil.Check(t, err)
	restartWritesNothing(t, count)
}

func TestRightsAreRevokedAfterTheGracePeriod(t *testing.T) {
	useChart(t, defaultValues)
	m := startProvisioner(t, shortGrace)
	leaving, returning := provisionedTenant(t, m), provisionedTenant(t, m)
	bind(t, leaving, account{leaving, "owner"}.binding("owner", "ClusterRole", "view"))

	testutil.Check(t, plane.Unlabel(t.Context(), returning))
	waitForPhase(t, m, returning, nswatch.NamespacePhaseRemoved)
	testutil.Check(t, plane.Label(t.Context(), returning))
	unlabelled := time.Now()
	testutil.Check(t, plane.Unlabel(t.Context(), leaving))
	waitForBindings(t, leaving, 0)
	// Load can only make this longer.
	if took := time.Since(unlabelled); took < time.Second {
		t.Errorf("revoked after %v, within the grace period of 1s", took)
	}
	executorAccount.loses(t, leaving, "delete pods")
	testutil.Check(t, errOf(plane.Client.RbacV1().RoleBindings(leaving).Get(t.Context(), "owner", metav1.GetOptions{})))
	testutil.Check(t, errOf(plane.Client.CoreV1().ServiceAccounts(leaving).Get(t.Context(), "fission-fetcher", metav1.GetOptions{})))
	waitForBindings(t, returning, boundRoles)
}

func TestRightsAreRevokedIfTheLabelWentWhileTheProvisionerWasDown(t *testing.T) {
	useChart(t, defaultValues)
	m := startProvisioner(t, shortGrace)
	former, staying := provisionedTenant(t, m), provisionedTenant(t, m)
	stop(t, m)
	testutil.Check(t, plane.Unlabel(t.Context(), former))

	startProvisioner(t, shortGrace)
	waitForBindings(t, former, 0)
	waitForBindings(t, staying, boundRoles)
}

func TestTwoReplicasDoNoHarm(t *testing.T) {
	useChart(t, defaultValues)
	replicas := []nswatch.NamespaceManager{startProvisioner(t, shortGrace), startProvisioner(t, shortGrace)}
	tenants := []string{newTenant(t), newTenant(t), newTenant(t), newTenant(t)}
	for _, m := range replicas {
		for _, tenant := range tenants {
			waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)
		}
	}
	before := ourBindings(t, tenants[0])
	if len(before) != boundRoles {
		t.Errorf("%d bindings, want %d", len(before), boundRoles)
	}

	testutil.Check(t, plane.Client.RbacV1().RoleBindings(tenants[1]).Delete(t.Context(), "nswatch-executor", metav1.DeleteOptions{}))
	waitForBindings(t, tenants[1], boundRoles)
	testutil.Check(t, plane.Unlabel(t.Context(), tenants[2]))
	waitForBindings(t, tenants[2], 0)
	if !reflect.DeepEqual(ourBindings(t, tenants[0]), before) {
		t.Error("the replicas rewrote an untouched tenant's bindings")
	}
	for _, m := range replicas {
		if status := m.Status(); !status.Healthy || len(status.Problems) != 0 {
			t.Errorf("status = %+v", status)
		}
	}
}

func TestBindingToAnotherRoleIsReplaced(t *testing.T) {
	useChart(t, defaultValues)
	tenant := newTenant(t)
	// A roleRef cannot be changed in place.
	rebound := ourBinding(t, tenant, "router")
	rebound.RoleRef.Name = "cluster-admin"
	bind(t, tenant, rebound)
	routerAccount.can(t, tenant, "get secrets")

	waitForPhase(t, startProvisioner(t), tenant, nswatch.NamespacePhaseActive)
	routerAccount.loses(t, tenant, "get secrets")
	routerAccount.can(t, tenant, "get httptriggers.fission.io")
}

func TestTrackOnlyRevokesNothing(t *testing.T) {
	useChart(t, defaultValues)
	m := startProvisioner(t, shortGrace, func(_ *testing.T, options *nswatch.Options) {
		options.RemovalStrategy = trackOnly
		options.Profile = bytes.Replace(options.Profile, []byte(`"revokeAfterSeconds": 1`), []byte(`"revokeAfterSeconds": 0`), 1)
	})
	retained := provisionedTenant(t, m)
	testutil.Check(t, plane.Unlabel(t.Context(), retained))
	waitForPhase(t, m, retained, nswatch.NamespacePhaseRetained)
	// With no grace period, a revocation would have begun before the next tenant was done.
	provisionedTenant(t, m)
	waitForBindings(t, retained, boundRoles)
}

func TestRunningProvisionerFollowsAnUpgrade(t *testing.T) {
	useChart(t, defaultValues)
	tenant := provisionedTenant(t, startProvisioner(t))
	useChart(t, `
roles: {buildermgr: {serviceAccount: fission-executor}, kafka: {enabled: false}}
isolation: {podSecurity: baseline, networkPolicy: {enabled: true}}`)
	waitForBindings(t, tenant, boundRoles-1)
	account{fissionNS, "fission-buildermgr"}.loses(t, tenant, "create pods")
	testutil.Eventually(t, func() error {
		return errOf(plane.Client.NetworkingV1().NetworkPolicies(tenant).Get(t.Context(), "nswatch", metav1.GetOptions{}))
	})
}
