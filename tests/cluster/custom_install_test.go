package cluster_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

func TestProvisionCommandServesACustomInstallation(t *testing.T) {
	useChart(t, customValues)
	// Run what the chart's Deployment would run, as whom it would.
	spec, err := plane.Kubectl(t.Context(), "", "get", "deployment/nswatch-provisioner", "--namespace=faas",
		"--output=jsonpath={.spec.template.spec.serviceAccountName} {.spec.template.spec.containers[0].args[*]}")
	testutil.Check(t, err)
	words := strings.Fields(spec)
	p := startCommand(t, account{"faas", words[0]}, words[1:]...)

	bystander := newTenant(t)
	tenant := newCustomTenant(t)
	gateway, executor := account{"faas", "gateway"}, account{"faas", "fission-executor"}
	gateway.can(t, tenant, "watch httptriggers.fission.io")
	executor.can(t, tenant, "create deployments.apps")
	waitForBindings(t, tenant, boundRoles-1)
	waitForBindings(t, bystander, 0)
	account{"faas", "fission-kafka"}.cannot(t, tenant, "get packages.fission.io")
	executor.cannot(t, tenant, "create rolebindings.rbac.authorization.k8s.io, create serviceaccounts")

	// informers.mode is namespaced, which leaves only the pruner reading everywhere.
	gateway.cannot(t, "", "list httptriggers.fission.io")
	executor.cannot(t, "", "list pods")
	account{"faas", "fission-storagesvc"}.can(t, "", "list packages.fission.io")

	provisioner := clientOf(t, "faas", words[0])
	wantRefusal(t, "an account outside a tenant", tryAccount(t, provisioner, bystander, "fission-fetcher"), notATenant)
	wantRefusal(t, "an account beside Fission", tryAccount(t, provisioner, "faas", "fission-fetcher"), reserved)

	testutil.Check(t, plane.PatchLabels(t.Context(), tenant, map[string]any{"example.com/tenant": nil}))
	waitForBindings(t, tenant, 0)
	p.endsQuietlyOn(t, syscall.SIGTERM)
}

func TestMistypedSelectorRevokesNothingUnderACustomLabel(t *testing.T) {
	useChart(t, customValues)
	mistypedSelectorRevokesNothing(t, func() nswatch.Options {
		options := as(t, account{"faas", "nswatch-provisioner"})
		options.FissionNamespace = "faas"
		return options
	}, "example.com/tenant", "1", boundRoles-1)
}

func TestProvisionCommandRefusesAnInvalidProfile(t *testing.T) {
	useChart(t, customValues)
	profile := filepath.Join(t.TempDir(), "profile.json")
	testutil.Check(t, os.WriteFile(profile, []byte(profileWith(`"isolation": {"podSecurity": "strict"}`)), 0o600))
	p := startCommand(t, account{"faas", "nswatch-provisioner"}, "provision", "--profile", profile)
	if err := p.Wait(); p.ProcessState.ExitCode() <= 0 || !strings.Contains(p.stderr.String(), "podSecurity") {
		t.Errorf("want a failure that names podSecurity, got: %v", err)
	}
}

func TestRoutesStayOnTheTenantsHost(t *testing.T) {
	useChart(t, customValues)
	checkVerdicts(t, newCustomTenant(t),
		verdict{"httptriggers", `{prefix: /}`, "spec.host must be"},
		verdict{"httptriggers", `{prefix: /, host: other.fn.example.com}`, "spec.host must be"},
		verdict{"httptriggers", `{prefix: /, host: "{any}.fn.example.com"}`, "spec.host must be"},
		verdict{"httptriggers", `{prefix: /, host: OWN.fn.example.com, createingress: true, ingressconfig: {host: "*"}}`, "spec.ingressconfig.host"},
		verdict{"httptriggers", `{prefix: /, host: OWN.fn.example.com, ingressconfig: {host: "*"}}`, ""},
		verdict{"httptriggers", `{prefix: /, host: OWN.fn.example.com, createingress: true}`, ""},
	)
}
