//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatch-tests/internal/archives"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// These steps are for what only the later releases of Fission have.
func init() {
	addStep(withDefaults, "Finalizers", from(25, (*world).finalizers))
	addStep(withDefaults, "LeaderElection", from(25, (*world).leaderElection))
	addStep(withDefaults, "BuilderKey", from(27, (*world).builderKey))
	addStep(withDefaults, "RefusesFissionsTenancy", from(27, (*world).refusesFissionsTenancy))
	addStep(withEverythingOn, "ToolsAndHTTPRoutes", from(26, (*world).toolsAndHTTPRoutes))
}

func from(minor int, step func(*world, *testing.T)) func(*world, *testing.T) {
	return func(w *world, t *testing.T) {
		if given.minor < minor {
			t.Skipf("SKIPPED: Fission has this only from v1.%d", minor)
		}
		step(w, t)
	}
}

func (w *world) finalizers(t *testing.T) {
	const tenant = "finalized"
	finalizersIn := func(namespace string) []string {
		return testutil.Must(w.read(namespace, "functions", "hello"))(t).GetFinalizers()
	}
	deleteHello := func(namespace string) {
		testutil.Check(t, w.Dynamic.Resource(cluster.FissionResource("functions")).Namespace(namespace).Delete(t.Context(), "hello", metav1.DeleteOptions{}))
		eventually(t, "the function of "+namespace+" to go", func() error { return gone(w.read(namespace, "functions", "hello")) })
	}
	w.servedTenant(t, tenant)
	testutil.Check(t, w.Unlabel(t.Context(), tenant))
	awaitNotFound(t, tenant+"/hello")
	deleteHello(tenant)

	w.useStaticNamespace(t)
	eventually(t, "a static namespace's function to get Fission's finalizer", func() error {
		return unless(len(finalizersIn(staticNamespace)) == 1, "it has none")
	})
	// Only a namespace with the tenants' label can be suspended.
	w.setLabel(t, staticNamespace, tenantLabel, "true")
	defer w.setLabel(t, staticNamespace, tenantLabel, "")
	w.setLabel(t, staticNamespace, suspendedLabel, "true")
	defer w.setLabel(t, staticNamespace, suspendedLabel, "")
	eventually(t, "the suspension", func() error { return call(staticNamespace + "/hello").want(http.StatusForbidden) })
	deleteHello(staticNamespace)
}

// Fission's chart grants the Leases only in static namespaces, and its roles elect in its own.
const electionRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: election, namespace: fission}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: election, namespace: fission}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: election}
subjects: [{kind: ServiceAccount, name: fission-executor, namespace: fission}, {kind: ServiceAccount, name: fission-timer, namespace: fission}]
`

func (w *world) leaderElection(t *testing.T) {
	testutil.Check(t, w.Apply(t.Context(), electionRights))
	w.installFission(t, release{bundle: given.bundle, values: "timer.replicas=2,timer.leaderElection.enabled=true,executor.leaderElection.enabled=true"})
	const tenant = "elected"
	w.servedTenant(t, tenant)
	// The timer that waits its turn must confirm the tenant too.
	testutil.Check(t, w.awaitCondition("True", tenant))
	w.awaitRestart(t, w.kill(t, "executor"))
	w.servedTenant(t, tenant+"-later")
	awaitServed(t, tenant+"/hello")
}

func (w *world) builderKey(t *testing.T) {
	const tenant, other = "keyed", "keyed-other"
	w.tenants(t, tenant, other)
	testutil.Check(t, errors.Join(w.createEnvironment(tenant, 1, withBuilder), w.createSource(tenant), w.awaitCondition("True", other)))
	w.awaitBuild(t, tenant)
	built := w.archiveOf(t, tenant, "source")
	testutil.Check(t, unless(strings.Contains(built, "/_tenant_/"+tenant+"/"), "the archive %s is not in the tenant's folder", built))

	builder := testutil.Must(w.Client.CoreV1().Pods(tenant).List(t.Context(), metav1.ListOptions{LabelSelector: "owner=buildermgr"}))(t).Items[0]
	try := func(key string) error {
		in := archives.Client{HTTP: client, URL: "http://" + builder.Status.PodIP + ":8001", Key: key}
		return failure(in.Send(serviceIn("builder", tenant), http.MethodGet, "/version", nil))
	}
	testutil.Check(t, errors.Join(try(w.keyOf(t, tenant)), archives.Want(http.StatusUnauthorized, try(w.keyOf(t, other))), archives.Want(http.StatusUnauthorized, try(""))))
}

func (w *world) refusesFissionsTenancy(t *testing.T) {
	undo := w.edit(t, "spec: {template: {spec: {containers: [{name: NAME, env: [{name: FISSION_TENANCY_MODE, value: dynamic}]}]}}}", "timer")
	patiently(t, "the timer to refuse", func() error {
		for _, r := range testutil.Must(w.roles())(t) {
			if r.name() == "timer" && r.exits() > 0 && strings.Contains(w.logOf(t, r), "set tenancy.mode=static") {
				return nil
			}
		}
		return errors.New("it has not exited with the fix in its log")
	})
	undo()
	w.awaitRoles(t)
}

// No Gateway is under test, so its kind needs no schema.
const httpRouteCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httproutes.gateway.networking.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, for a test"}
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: {plural: httproutes, kind: HTTPRoute}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func (w *world) toolsAndHTTPRoutes(t *testing.T) {
	const stays, goes = "agent-stays", "agent-goes"
	testutil.Check(t, w.Apply(t.Context(), httpRouteCRD))
	w.installForStrangers(t, "--set", "roles.mcp.enabled=true")
	w.installFission(t, release{bundle: given.bundle, values: "mcp.enabled=true,mcp.allowInsecure=true,gatewayAPI.enabled=true"})
	w.tenants(t, stays, goes)
	for _, tenant := range []string{stays, goes} {
		testutil.Check(t, errors.Join(w.createEnvironment(tenant, 1, ""), w.createPackage(tenant),
			w.createFunction(tenant, "hello", "poolmgr", fromCode+", tool: {description: greets, toolName: $NS}"),
			w.create(tenant, "httptriggers", "web", `spec: {relativeurl: /$NS/web, methods: [GET], `+toHello+`, routeConfig: {provider: gateway, path: /$NS, gateway: {parentRefs: [{name: gateway}]}}}`)))
	}
	testutil.Check(t, w.awaitCondition("True", stays, goes))
	awaitRoutes := func(want ...string) {
		routes := w.Dynamic.Resource(schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "httproutes"})
		eventually(t, "the HTTPRoutes", func() error {
			var have []string
			for _, route := range testutil.Must(routes.List(t.Context(), metav1.ListOptions{}))(t).Items {
				have = append(have, route.GetName())
			}
			return unless(slices.Equal(have, want), "they are %q, want %q", have, want)
		})
	}
	awaitTool := func(tool, want string) {
		patiently(t, "the tool "+tool, func() error {
			answer := callTool(t, w.role(t, "mcp").url(8890, "/mcp"), tool)
			return unless(strings.Contains(answer, want), "it answers %s", answer)
		})
	}
	awaitRoutes("web."+goes, "web."+stays)
	awaitTool(goes, codeOf(goes))
	w.requireDoctorSilent(t)

	testutil.Check(t, w.Unlabel(t.Context(), goes))
	awaitRoutes("web." + stays)
	awaitTool(goes, "tool not found")
	awaitTool(stays, codeOf(stays))
	w.setLabel(t, stays, suspendedLabel, "true")
	awaitTool(stays, "tool not found")
	// The next router knows no HTTPRoutes.
	w.kubectlIn(t, stays, "", "delete", "httptrigger/web")
	awaitRoutes()
	w.installFission(t, release{bundle: given.bundle})
}

// callTool opens a session of the Model Context Protocol, and returns the text of its answer.
func callTool(t *testing.T, url, tool string) (answer string) {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	for _, message := range []string{
		`"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "e2e", "version": "1"}}`,
		`"method": "notifications/initialized"`,
		fmt.Sprintf(`"id": 2, "method": "tools/call", "params": {"name": %q, "arguments": {}}`, tool),
	} {
		request := testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(`{"jsonrpc": "2.0", `+message+"}")))(t)
		request.Header = header.Clone()
		response := testutil.Must(client.Do(request))(t)
		answer = string(testutil.Must(io.ReadAll(response.Body))(t))
		testutil.Check(t, response.Body.Close())
		if session := response.Header.Get("Mcp-Session-Id"); session != "" {
			header.Set("Mcp-Session-Id", session)
		}
	}
	return answer
}
