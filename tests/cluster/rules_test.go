package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// ruleCase is an object, in whose spec OWN stands for the tenant.
type ruleCase struct {
	resource, spec string
	isAllowed      bool
}

const grantedHosts = "Shop.OWN.test., *.all.OWN.test\nhttps://odd.OWN.test"

func ruleCases(resource string, allowed, refused []string) (cases []ruleCase) {
	for i, spec := range slices.Concat(refused, allowed) {
		cases = append(cases, ruleCase{resource, spec, i >= len(refused)})
	}
	return cases
}

func each(format string, values ...string) (specs []string) {
	for _, value := range values {
		specs = append(specs, fmt.Sprintf(format, value))
	}
	return specs
}

// putFissionObject creates an object that lasts as long as the test.
func putFissionObject(t *testing.T, namespace, resource, name, spec string) {
	t.Helper()
	object, objects := fissionObject(t, resource, spec), plane.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(namespace)
	object.SetName(name)
	testutil.Check(t, errOf(objects.Create(t.Context(), object, metav1.CreateOptions{})))
	t.Cleanup(func() {
		if err := objects.Delete(context.Background(), name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			testutil.Check(t, err)
		}
	})
}

// wantSameVerdicts stores the objects of each namespace and only then labels it. The core must report exactly
// those that the policies would now refuse. Each namespace's first case must be refused.
func wantSameVerdicts(t *testing.T, casesIn map[string][]ruleCase) {
	t.Helper()
	for tenant, cases := range casesIn {
		for i, c := range cases {
			putFissionObject(t, tenant, c.resource, fmt.Sprint("case-", i), strings.ReplaceAll(c.spec, "OWN", tenant))
		}
		testutil.Must(plane.Kubectl(t.Context(), "", "annotate", "--overwrite", "namespace", tenant, "nswatch.fission.io/hosts="+strings.ReplaceAll(grantedHosts, "OWN", tenant)))(t)
		labelForNow(t, tenant)
	}
	var report struct{ Findings []finding }
	startCommand(t, operator, "doctor", "--output", "json").exits(t, 1, &report)
	for tenant, cases := range casesIn {
		admit := func(c ruleCase) error {
			object := fissionObject(t, c.resource, strings.ReplaceAll(c.spec, "OWN", tenant))
			return errOf(plane.Dynamic.Resource(cluster.FissionResource(c.resource)).Namespace(tenant).Create(t.Context(), object, dryCreate))
		}
		testutil.Eventually(t, func() error { return refusal(admit(cases[0]), "ValidatingAdmissionPolicy") })
		for i, c := range cases {
			if err := admit(c); !c.isAllowed {
				wantRefusal(t, c.spec, err, "ValidatingAdmissionPolicy")
			} else if err != nil {
				t.Errorf("the policies refuse %s: %v", c.spec, err)
			}
			isReported := slices.ContainsFunc(report.Findings, func(f finding) bool {
				return f.Check == "broken-rule" && f.Namespace == tenant && strings.Contains(f.Message, fmt.Sprintf(" case-%d breaks", i))
			})
			if isReported == c.isAllowed {
				t.Errorf("in %s, the core reports %s: %v", tenant, c.spec, isReported)
			}
		}
	}
}

func TestCoreAndPoliciesAgreeOnEveryRule(t *testing.T) {
	useChart(t, `
betweenTenants:
  enforce: true
  references: {sharedNamespaces: [runtimes]}
  routes: {mode: prefix}
  images: {registries: [registry.example.com/org/packages/, "images.example.com:5000"]}
  ingress: {restricted: true, annotations: [example.com/*, exact], tlsSecrets: ["{namespace}.*"]}
  topics: {restricted: true, allowed: ["{namespace}.*", "in-{namespace}-{namespace}", news]}`)
	const ingress, subpath, name = `{prefix: /OWN, createingress: true, ingressconfig: {%s}}`, `{subpath: %q}`, `{functionref: {name: %q}}`
	const route = `{prefix: /OWN, routeConfig: {provider: %s}}`
	cases := slices.Concat(
		ruleCases("functions",
			[]string{`{}`, `{environment: {namespace: runtimes}, package: {packageref: {namespace: OWN}}}`, `{secrets: [{namespace: ""}, {name: a}], configmaps: null}`},
			[]string{`{environment: {namespace: other}}`, `{package: {packageref: {namespace: OWN0}}}`, `{secrets: [{namespace: OWN}, {namespace: other}]}`, `{configmaps: [{namespace: other}]}`}),
		ruleCases("packages", each(`{environment: {namespace: %q}}`, "", "OWN", "runtimes"), each(`{environment: {namespace: %q}}`, "other")),
		ruleCases("kuberneteswatchtriggers", each(`{namespace: %q}`, "OWN", "runtimes"),
			[]string{`{}`, `{namespace: ""}`, `{namespace: other}`, `{namespace: OWN, functionref: {name: ../other/f}}`}),
		ruleCases("httptriggers",
			each(`{relativeurl: %q}`, "/OWN", "/OWN/", "/OWN/{id:[0-9]+}", "/OWN/a..b/..."),
			each(`{relativeurl: %q}`, "", "/", "OWN", "/OWN0", "/OWN{rest:.*}", "/OWN/..", "/OWN/../b", "/OWN/(", "/OWN/)", "/OWN/a|b")),
		ruleCases("httptriggers",
			[]string{`{prefix: /OWN, ingressconfig: {path: /, tls: other, annotations: {any: x}}}`, `{prefix: /OWN, createingress: true}`},
			[]string{`{relativeurl: /OWN, prefix: /other}`}),
		ruleCases("httptriggers",
			each(ingress, `path: /OWN/a, annotations: null, tls: ""`, `tls: OWN.cert`, `annotations: {example.com/a: x, exact: x}`),
			each(ingress, `path: /`, `path: /OWN/..`, `tls: OWN`, `tls: OWN-b.cert`, `annotations: {exact: x, exactly: x}`, `annotations: {exampleXcom/a: x}`)),
		ruleCases("httptriggers",
			each(route, `ingress`, `ingress, path: /OWN/a, tls: OWN.cert`, `gateway, path: /OWN, annotations: {exact: x}`),
			each(route, `gateway`, `gateway, path: /other`, `ingress, path: /`, `ingress, tls: other`, `gateway, path: /OWN, annotations: {any: x}`)),
		ruleCases("httptriggers", nil, []string{`{prefix: /OWN, routeConfig: {provider: ingress}, ingressconfig: {host: a, path: /}}`}),
		ruleCases("httptriggers",
			each(`{prefix: /, host: %q}`, "shop.OWN.test", "a.b.all.OWN.test", "{name}.all.OWN.test"),
			each(`{prefix: /, host: %q}`, "all.OWN.test", "odd.OWN.test", "{name}.OWN.test", "{a:.*}.all.OWN.test", "x:1.all.OWN.test")),
		ruleCases("httptriggers",
			each(`{prefix: /, host: shop.OWN.test, %s}`, `createingress: true`, `createingress: true, ingressconfig: {host: "*.all.OWN.test", path: /}`,
				`routeConfig: {provider: gateway, hostnames: [shop.OWN.test]}`),
			each(`{prefix: /, host: shop.OWN.test, %s}`, `createingress: true, ingressconfig: {host: "*", path: /}`, `routeConfig: {provider: gateway}`,
				`routeConfig: {provider: ingress, hostnames: [other.test]}`)),
		ruleCases("messagequeuetriggers",
			[]string{`{}`, `{topic: OWN.a, respTopic: news, errorTopic: in-OWN-OWN}`, `{topic: b, mqtkind: keda}`},
			[]string{`{topic: other.a}`, `{topic: "{namespace}.a"}`, `{respTopic: news2}`, `{errorTopic: OWN}`, `{topic: b, mqtkind: fission}`, `{topic: other.b, messageQueueType: rabbitmq, mqtkind: keda}`, `{functionref: {name: a/b}}`}),
		ruleCases("timetriggers",
			each(subpath, "", "/", "/a/b.c", "/...", "/..a", "?to=/../", "/a#/..", "/%252e%252e"),
			each(subpath, "2", "#a", "..", "/..", "/../b", "/./", "/%2E./b", "/a%2F..%2fb", "/..?a", "/..#", "/a\n/..")),
		ruleCases("timetriggers", each(name, "", "a-1.b_C"), each(name, ".", "..", "-a", "a/b", "a%2fb", "a?b", "a\n", "é")),
		podCases(),
		imageCases(),
	)
	createNamespace(t, "router-healthz", nil)
	wantSameVerdicts(t, map[string][]ruleCase{
		newNamespace(t, "tenant"): cases,
		"router-healthz":          ruleCases("httptriggers", nil, []string{`{prefix: /OWN}`}),
		"default":                 ruleCases("timetriggers", each(subpath, "", "/", "/?a=/b"), each(subpath, "/f", "/#")),
	})
}

func TestCoreAndPoliciesAgreeOnHostsAndOnRulesThatAreOff(t *testing.T) {
	useChart(t, `
isolation: {fissionPods: {baseline: false}}
betweenTenants: {references: {enabled: false}, routes: {mode: host, hostSuffix: .example.com}, ingress: {restricted: false}, topics: {restricted: false}}`)
	const ingress = `{host: OWN.example.com, createingress: %v, ingressconfig: {host: %q, tls: any, annotations: {any: x}}}`
	const route = `{host: OWN.example.com, routeConfig: {provider: %s, hostnames: [%s]}}`
	wantSameVerdicts(t, map[string][]ruleCase{newNamespace(t, "tenant"): slices.Concat(
		ruleCases("httptriggers",
			[]string{`{host: OWN.example.com, prefix: /}`, fmt.Sprintf(ingress, true, ""), fmt.Sprintf(ingress, true, "OWN.example.com"), fmt.Sprintf(ingress, false, "*")},
			[]string{`{}`, `{host: other.example.com}`, `{host: "OWN.example.com:80"}`, fmt.Sprintf(ingress, true, "*")}),
		ruleCases("httptriggers",
			[]string{fmt.Sprintf(route, "ingress", ""), fmt.Sprintf(route, "gateway", "OWN.example.com")},
			[]string{fmt.Sprintf(route, "gateway", ""), fmt.Sprintf(route, "ingress", "other.example.com"), fmt.Sprintf(route, "gateway", `OWN.example.com, "*"`)}),
		ruleCases("httptriggers",
			[]string{`{host: shop.OWN.test}`, fmt.Sprintf(ingress, true, "*.all.OWN.test"), fmt.Sprintf(route, "gateway", "OWN.example.com, a.all.OWN.test")},
			[]string{`{host: a.shop.OWN.test}`, fmt.Sprintf(ingress, true, "*.OWN.test")}),
		ruleCases("functions", []string{`{environment: {namespace: other}}`, `{podspec: {hostPID: true}}`}, nil),
		ruleCases("kuberneteswatchtriggers", []string{`{}`}, nil),
		ruleCases("messagequeuetriggers", []string{`{topic: any}`}, nil),
	)})
}

func TestTheKafkaRoleSkipsAKedaTriggerWhoseTopicIsNotTheTenants(t *testing.T) {
	useChart(t, defaultValues)
	tenant := provisionedTenant(t, startProvisioner(t))
	trigger := fmt.Appendf(nil, `{"metadata": {"namespace": %q}, "spec": {"mqtkind": "keda", "topic": "orders"}}`, tenant)
	for name, isRefused := range map[nswatch.Role]bool{nswatch.RoleKeda: false, nswatch.RoleKafka: true} {
		role := startRole(t, name)
		waitForPhase(t, role, tenant, nswatch.NamespacePhaseActive)
		if broken, refused, err := role.NamespaceManager.(nswatch.ObjectChecker).CheckObject("MessageQueueTrigger", trigger); err != nil || refused != isRefused {
			t.Errorf("the role %s finds %q: %v", name, broken, err)
		}
	}
}
