package compat_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch/native"
)

// This file holds what users of the release have stored, or scripted against.

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = t.Output()
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command.Args, err, out)
	}
	return string(out)
}

func mentions(t *testing.T, what, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%s lacks %q", what, word)
		}
	}
}

func TestEveryChartValueStillHasItsEffect(t *testing.T) {
	helm, err := cluster.Tool("helm")
	must(t, err)
	render := func(more ...string) string {
		return output(t, helm, append([]string{"template", "nswatch", cluster.Chart(), "--values", "testdata/values.yaml",
			"--api-versions", "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"}, more...)...)
	}
	mentions(t, "the chart", render(), strings.Fields(`faas example.com/tenant
		my-fetcher my-builder my-executor my-buildermgr my-router my-timer my-kubewatcher my-kafka my-keda my-canaryconfig
		my-logger my-storagesvc my-provisioner my-image my-pull-secret 33Mi my-pool my-taint track-only 77 baseline
		my-scraper my-database 16Gi NotTerminating my-priority 512Mi 64Mi 3Gi my-shared .fn.example.com`)...)
	mentions(t, "the chart", render("--set", "betweenTenants.routes.mode=prefix,provisioner.mode=none"), "/my-prefix/")
	mentions(t, "the chart", render("--set", "betweenTenants.routes.mode=any,provisioner.mode=executor,informers.mode=cluster,removal.strategy=dispatch-remove"),
		"nswatch-read-router")
}

func TestTheFlagsOfThePort(t *testing.T) {
	mentions(t, "the help", output(t, "go", "run", "nswatch/cmd/nswatch-port", "--help"), "  --dry-run ", "  --check ", "  --module DIR ")
}

// storedBinding takes the role, the tenant's UID, and the subject's name and namespace.
const storedBinding = `---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nswatch-%[1]s
  namespace: acme
  labels: {app.kubernetes.io/managed-by: nswatch, nswatch.fission.io/role: %[1]s}
  annotations: {nswatch.fission.io/tenant-uid: %[2]q}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-tenant-%[1]s}
subjects: [{kind: ServiceAccount, name: %[3]s, namespace: %[4]s}]
`

func TestAProvisionedTenantSurvivesAnUpgrade(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	plane, err := cluster.Start(cluster.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, plane.Close()) })
	must(t, plane.InstallStandInCRDs(ctx))
	must(t, plane.InstallChart(ctx, cluster.Values{"isolation": cluster.Values{
		"podSecurity":   "baseline",
		"networkPolicy": cluster.Values{"enabled": true},
		"resourceQuota": cluster.Values{"hard": cluster.Values{"pods": "50"}},
		"limitRange":    cluster.Values{"limits": []cluster.Values{{"type": "Container", "default": cluster.Values{"cpu": "1"}}}},
	}}))
	kubectl := func(args ...string) string {
		out, err := plane.Kubectl(ctx, "", args...)
		must(t, err)
		return out
	}
	profile, err := os.ReadFile("testdata/profile.json")
	must(t, err)
	patch, err := json.Marshal(cluster.Values{"data": cluster.Values{"profile.json": string(profile)}})
	must(t, err)
	kubectl("patch", "configmap", "nswatch", "-n", "fission", "--patch", string(patch))

	tenant, err := plane.CreateNamespace(ctx, "acme", map[string]string{"fission.io/managed": "true"})
	must(t, err)
	manifest := fmt.Sprintf(storedBinding, "logger", tenant.UID, "fission-fluentbit", "fission")
	for role := range strings.FieldsSeq("fetcher builder") {
		manifest += fmt.Sprintf(storedBinding, role, tenant.UID, "fission-"+role, "acme")
	}
	for role := range strings.FieldsSeq("executor buildermgr router timer kubewatcher kafka keda canaryconfig") {
		manifest += fmt.Sprintf(storedBinding, role, tenant.UID, "fission-"+role, "fission")
	}
	must(t, plane.Apply(ctx, manifest))
	stored := kubectl("get", "rolebindings", "-n", "acme", "-o", "yaml")

	// The router serves it with no provisioner. That then finds no binding to change.
	for _, role := range []nswatch.Role{nswatch.RoleRouter, nswatch.RoleExecutor} {
		config, err := plane.ServiceAccountConfig(ctx, "fission", "fission-"+string(role))
		must(t, err)
		m, err := native.Open(nswatch.Options{
			RESTConfig: config, IgnoreEnv: true, FissionNamespace: "fission", WaitForRole: role,
			Provision: role == nswatch.RoleExecutor, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		})
		must(t, err)
		t.Cleanup(func() { must(t, m.Close()); <-m.Done() })
		eventually(t, string(role)+" serves the tenant", func() bool {
			record, err := m.Record("acme")
			return err == nil && record.IsActive()
		})
	}
	t.Run("commands", func(t *testing.T) { testCommands(t, plane, string(tenant.UID)) })
	same(t, kubectl("get", "rolebindings", "-n", "acme", "-o", "yaml"), stored)
	kubectl("get", "-n", "acme", "networkpolicy/nswatch", "resourcequota/nswatch", "limitrange/nswatch",
		"serviceaccount/fission-fetcher", "serviceaccount/fission-builder")
}
