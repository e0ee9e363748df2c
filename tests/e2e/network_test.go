//go:build linux

package e2e

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/manual"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

func init() {
	addStep(withDefaults, "Network", (*world).network)
	addStep(withDefaults, "EgressOfTheManual", (*world).egressOfTheManual)
	addStep(withDefaults, "SmokeWithoutEnforcement", (*world).smokeWithoutEnforcement)
}

// The step gives these addresses to the node's own loopback. No cloud uses them.
const (
	mockCredentials = "169.254.77.77"
	mockDNSCache    = "169.254.77.53"
)

// mockOutside is neither a pod nor link-local, like a server on the internet.
const mockOutside = node.Address + ":19443"

func mockAt(t *testing.T, ip, port string) string {
	testutil.Must(exec.Command("ip", "address", "replace", ip+"/32", "dev", "lo").Output())(t)
	address := net.JoinHostPort(ip, port)
	acceptAll(t, address)
	return address
}

func acceptAll(t *testing.T, address string) {
	listener := listen(t, address)
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			_ = connection.Close()
		}
	}()
}

// probe returns a pod that has these labels, once it can connect for the test.
func (w *world) probe(t *testing.T, namespace, labels string) (in inside) {
	t.Helper()
	patiently(t, "a pod with "+labels+" in "+namespace, func() error {
		for _, pod := range testutil.Must(w.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: labels}))(t).Items {
			if in = (inside{ip: pod.Status.PodIP}); in.ip != "" && pod.DeletionTimestamp == nil {
				return in.connect("127.0.0.1:8887")
			}
		}
		return errors.New("none runs")
	})
	return in
}

func (in inside) connect(address string) error {
	connection, err := in.dial(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	return connection.Close()
}

// reaches waits, since the node's rules follow a change within a moment.
func (in inside) reaches(t *testing.T, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		patiently(t, "a connection to "+address, func() error { return in.connect(address) })
	}
}

// isKeptFrom also requires that the pod runs, and that something listens at each address.
func (in inside) isKeptFrom(t *testing.T, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		patiently(t, address+" to be closed", func() error {
			open := unless(in.connect(address) != nil, "the pod connects")
			fromNode, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			return errors.Join(open, fromNode.Close(), in.connect("127.0.0.1:8887"))
		})
	}
}

// teamPod starts a pod that is not Fission's.
func (w *world) teamPod(t *testing.T, namespace string) {
	testutil.Must(w.Token(t.Context(), namespace, "team"))(t)
	testutil.Must(w.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "team", Labels: map[string]string{"app": "team"}},
		Spec:       corev1.PodSpec{ServiceAccountName: "team", Containers: []corev1.Container{{Name: "team", Image: runtimeImage}}},
	}, metav1.CreateOptions{}))(t)
}

// addPolicy writes a NetworkPolicy of the operator's, until the test ends.
func (w *world) addPolicy(t *testing.T, namespace, manifest string) {
	policy, policies := &networkingv1.NetworkPolicy{}, w.Client.NetworkingV1().NetworkPolicies(namespace)
	testutil.Check(t, yaml.UnmarshalStrict([]byte(manifest), policy))
	testutil.Must(policies.Create(t.Context(), policy, metav1.CreateOptions{}))(t)
	t.Cleanup(func() { testutil.Check(t, policies.Delete(context.Background(), policy.Name, metav1.DeleteOptions{})) })
}

func (w *world) network(t *testing.T) {
	const tenant, rival, plain = "walled", "rival", "ordinary"
	// A builder runs a customer's code too. This container stands for it.
	const probedBuilder = `builder: {image: "` + builderImage + `", command: build, podspec: {containers: [{name: probe, image: "` + runtimeImage + `"}]}}`
	w.tenants(t, tenant, rival)
	w.namespaces(t, nil, plain)
	w.useStaticNamespace(t)
	testutil.Check(t, errors.Join(w.createHelloWith(tenant, probedBuilder), w.createHelloWith(rival, withBuilder), w.createQueueTrigger(tenant, "keda"),
		w.createFunction(tenant, "deployed", "newdeploy", fromCode), w.createFunction(tenant, "boxed", "container", fromImage),
		w.create(staticNamespace, "environments", "builds", `spec: {version: 3, poolsize: 0, runtime: {image: "`+runtimeImage+`"}, `+withBuilder+`}`)))
	w.teamPod(t, tenant)
	w.teamPod(t, plain)
	for _, function := range []string{tenant + "/hello", tenant + "/deployed", tenant + "/boxed", rival + "/hello", staticNamespace + "/hello"} {
		awaitServed(t, function)
	}
	testutil.Must(w.Kubectl(t.Context(), "", "wait", "--for=create", "deployment/keda", "--namespace", tenant, "--timeout", patience.String()))(t)
	// KEDA's operator would do this.
	testutil.Must(w.Kubectl(t.Context(), "", "scale", "deployment/keda", "--replicas=1", "--namespace", tenant))(t)

	podsOf := func(namespace string) []string {
		function, builder := w.probe(t, namespace, "functionName=hello").ip, ""
		patiently(t, "a builder", func() error {
			for _, pod := range testutil.Must(w.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "owner=buildermgr"}))(t).Items {
				builder = pod.Status.PodIP
			}
			return unless(builder != "", "none has an address")
		})
		return []string{function + ":8888", function + ":8000", builder + ":8000", builder + ":8001"}
	}
	own, rivals, statics := podsOf(tenant), podsOf(rival), podsOf(staticNamespace)
	team, outsider, pool := w.probe(t, tenant, "app=team"), w.probe(t, plain, "app=team"), w.probe(t, tenant, "functionName=hello")
	credentials, dnsCache := mockAt(t, mockCredentials, "80"), mockAt(t, mockDNSCache, "53")
	acceptAll(t, mockOutside)
	var private []string
	for _, r := range testutil.Must(w.roles())(t) {
		for _, port := range []string{"6060", "8079", "8080", "8081"} {
			if connection, err := net.Dial("tcp", r.Status.PodIP+":"+port); err == nil {
				private = append(private, connection.RemoteAddr().String())
				testutil.Check(t, connection.Close())
			}
		}
	}
	private = append(private, "executor.fission:80", w.role(t, "router").Status.PodIP+":8080")

	for kind, labels := range map[string]string{"Pool": "functionName=hello", "Newdeploy": "functionName=deployed",
		"Container": "functionName=boxed", "Builder": "owner=buildermgr", "Connector": "app=keda"} {
		t.Run(kind+"Pod", func(t *testing.T) {
			in := w.probe(t, tenant, labels)
			in.reaches(t, "kubernetes.default:443", "router.fission:80", "storagesvc.fission:80", dnsCache, mockOutside, outsider.ip+":8888", team.ip+":8888")
			in.reaches(t, own...)
			if given.minor >= 23 {
				in.reaches(t, "router-internal.fission:8889")
			}
			in.isKeptFrom(t, credentials, mockAt(t, mockDNSCache, "80"))
			in.isKeptFrom(t, rivals...)
			in.isKeptFrom(t, statics...)
			in.isKeptFrom(t, private...)
			w.probe(t, rival, "functionName=hello").isKeptFrom(t, in.ip+":8887")
		})
	}
	t.Run("TeamsOwnPodIsUntouched", func(t *testing.T) {
		team.reaches(t, credentials, own[0])
		outsider.reaches(t, team.ip+":8888")
	})
	t.Run("StaticNamespaceAndMetricsAreOpenToAllButTenants", func(t *testing.T) {
		outsider.reaches(t, statics...)
		outsider.reaches(t, private...)
		w.probe(t, staticNamespace, "functionName=hello").reaches(t, credentials, "executor.fission:80")
	})
	t.Run("OperatorAllowsMore", func(t *testing.T) {
		w.addPolicy(t, tenant, `{metadata: {name: more, labels: {nswatch.fission.io/adds: "true"}},
  spec: {podSelector: {matchLabels: {functionName: hello}}, policyTypes: [Egress], egress: [{to: [{ipBlock: {cidr: `+mockCredentials+`/32}}]}]}}`)
		pool.reaches(t, credentials, mockOutside)
	})
	t.Run("OperatorsPolicyStaysClosed", func(t *testing.T) {
		w.addPolicy(t, tenant, `{metadata: {name: closed}, spec: {podSelector: {}, policyTypes: [Egress]}}`)
		w.addPolicy(t, cluster.FissionNamespace, `{metadata: {name: closed}, spec: {podSelector: {matchLabels: {svc: storagesvc}}}}`)
		pool.isKeptFrom(t, mockOutside, credentials)
		outsider.isKeptFrom(t, "storagesvc.fission:80")
	})
	pool.reaches(t, mockOutside, "storagesvc.fission:80")
}

func (w *world) egressOfTheManual(t *testing.T) {
	const tenant = "fenced"
	blocks, values := testutil.Must(manual.Read("docs/network.md"))(t).Blocks, filepath.Join(t.TempDir(), "values.yaml")
	rules := blocks[slices.IndexFunc(blocks, func(b manual.Block) bool { return strings.Contains(b.Code, " egress:") })].Code
	testutil.Check(t, os.WriteFile(values, []byte(strings.Replace(rules, "10.0.0.1", node.Address, 1)), 0o644))
	w.installChart(t, cluster.Chart(), "--values", values)
	// The other tenants would keep the policy, which the provisioner restores until it has the new profile.
	defer func() {
		w.installChart(t, cluster.Chart())
		patiently(t, "the policies to go", func() error {
			deleted, err := w.Kubectl(t.Context(), "", "delete", "networkpolicy", "--all-namespaces", "--field-selector", "metadata.name=nswatch", "--output", "name")
			return errors.Join(err, unless(!strings.Contains(deleted, "/nswatch"), "there were %s", deleted))
		})
	}()
	w.tenants(t, tenant)
	testutil.Must(w.Kubectl(t.Context(), "", "wait", "--for=create", "networkpolicy/nswatch", "--namespace", tenant, "--timeout", patience.String()))(t)
	testutil.Check(t, errors.Join(w.createHelloWith(tenant, withBuilder), w.createSource(tenant)))
	w.awaitBuild(t, tenant)
	w.requireRuns(t, tenant, "built", "poolmgr", "source", strings.ToUpper(codeOf(tenant)))
	acceptAll(t, mockOutside)
	in := w.probe(t, tenant, "functionName=built")
	in.reaches(t, mockAt(t, "192.0.2.1", "443"))
	in.isKeptFrom(t, mockOutside, mockAt(t, mockCredentials, "443"))
}

// smokeWithoutEnforcement pauses the node's controller, so that no new policy or pod gets a rule.
func (w *world) smokeWithoutEnforcement(t *testing.T) {
	code := filepath.Join(t.TempDir(), "hello")
	testutil.Check(t, os.WriteFile(code, []byte("hello"), 0o644))
	testutil.Check(t, w.Signal(syscall.SIGSTOP, "netpol"))
	defer func() { testutil.Check(t, w.Signal(syscall.SIGCONT, "netpol")) }()
	result := w.Nswatch("smoke", "--image", runtimeImage, "--code", code)
	testutil.Check(t, result.Want(1, "PASS=5 FAIL=1", "does not enforce NetworkPolicies"))
}
