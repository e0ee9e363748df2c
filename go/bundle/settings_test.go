//go:build cgo

package bundle_test

import (
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/internal/rig"
	"nswatch/informers"
	"nswatch/internal/testutil"
	"nswatch/native"
)

func TestDefaultsAndTheirSwitches(t *testing.T) {
	executor, router := rig.New(t, nswatch.RoleExecutor), rig.New(t, nswatch.RoleRouter)
	if o := executor.Options; !o.Provision || o.WaitForRole != nswatch.RoleExecutor || o.Role != nswatch.RoleExecutor ||
		o.HostVersion != "v1.22.0" || o.Selector != "" || o.RemovalStrategy != nswatch.NamespaceRemovalStrategyChart {
		t.Errorf("the executor's options are %+v", o)
	}
	if router.Options.Provision || executor.Mode != informers.Auto {
		t.Errorf("the router provisions, or the mode is not Auto")
	}

	t.Setenv("NSWATCH_PROVISION", "false")
	t.Setenv("NSWATCH_WAIT_FOR_ROLE", " 0 ")
	t.Setenv("NSWATCH_REMOVAL_STRATEGY", "track-only")
	t.Setenv("NSWATCH_INFORMER_MODE", "namespaced")
	t.Setenv("NSWATCH_SELECTOR", "fission.io/managed")
	executor = rig.New(t, nswatch.RoleExecutor)
	if o := executor.Options; o.Provision || o.WaitForRole != "" || o.RemovalStrategy != "track-only" || o.Selector != "fission.io/managed" || executor.Mode != informers.Namespaced {
		t.Errorf("the executor's options are %+v", o)
	}
}

func TestRoleExitsAfterAPanicInTheCore(t *testing.T) {
	if os.Getenv("PANICKING_ROLE") != "" {
		r, config := rig.Configure(t, nswatch.RoleTimer)
		config.Logger = slog.Default()
		_, err := bundle.New(t.Context(), config)
		testutil.Check(t, err)
		manager, inject, err := native.OpenInjected(nswatch.Options{OnPanic: r.Options.OnPanic})
		testutil.Check(t, err)
		_ = inject([]byte(`{"type":"PANIC"}`))
		<-manager.Done()
	}
	role := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name(), "-test.timeout", "1m")
	role.Env = append(os.Environ(), "PANICKING_ROLE=true")
	if out, _ := role.CombinedOutput(); role.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), "can no longer follow tenants") {
		t.Errorf("%v:\n%s", role.ProcessState, out)
	}
}

func TestEveryBadSettingIsNamed(t *testing.T) {
	variables := []string{"NSWATCH_PROVISION", "NSWATCH_WAIT_FOR_ROLE", "NSWATCH_REMOVAL_STRATEGY", "NSWATCH_INFORMER_MODE", "NSWATCH_STATUS_ADDR"}
	for _, variable := range variables {
		t.Setenv(variable, "wrong\x1b")
	}
	_, err := bundle.New(t.Context(), bundle.Config{})
	for _, variable := range variables {
		if err == nil || !strings.Contains(err.Error(), variable+` is "wrong\x1b": set it to`) {
			t.Errorf("%s: %v", variable, err)
		}
	}
}

func TestFissionsOwnTenancyIsRefused(t *testing.T) {
	for mode, isRefused := range map[string]bool{"": false, "static": false, "dynamic": true, "Cluster": true} {
		t.Setenv("FISSION_TENANCY_MODE", mode)
		_, config := rig.Configure(t, nswatch.RoleTimer)
		if _, err := bundle.New(t.Context(), config); (err != nil) != isRefused || isRefused && !strings.Contains(err.Error(), "set tenancy.mode=static") {
			t.Errorf("with the mode %q: %v", mode, err)
		}
	}
}
