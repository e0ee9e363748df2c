package cluster_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

var (
	safeContainers = []string{
		`securityContext: null, ports: null`, `securityContext: {privileged: false, procMount: Default, runAsUser: 0}`,
		`securityContext: {capabilities: {add: [KILL], drop: [ALL]}, seccompProfile: {type: RuntimeDefault}, seLinuxOptions: {type: container_t, level: s0}}`,
		`ports: [{containerPort: 80, hostPort: 0}], readinessProbe: {httpGet: {port: 80}}, lifecycle: {preStop: {sleep: {seconds: 1}}}`,
	}
	unsafeContainers = slices.Concat(
		each(`securityContext: {%s}`, `privileged: true`, `capabilities: {add: [KILL, SYS_ADMIN]}`, `capabilities: {add: [NET_RAW]}`, `capabilities: {add: [ALL]}`,
			`procMount: Unmasked`, `seccompProfile: {type: Unconfined}`, `appArmorProfile: {type: Unconfined}`,
			`seLinuxOptions: {type: spc_t}`, `seLinuxOptions: {user: root}`, `seLinuxOptions: {role: sysadm_r}`, `windowsOptions: {hostProcess: true}`),
		[]string{
			`ports: [{containerPort: 80}, {containerPort: 81, hostPort: 81}]`, `livenessProbe: {httpGet: {host: node.invalid, port: 80}}`,
			`startupProbe: {tcpSocket: {host: node.invalid, port: 80}}`, `lifecycle: {preStop: {httpGet: {host: node.invalid, port: 80}}}`,
			`lifecycle: {postStart: {exec: {command: [sleep, inf]}}}`,
		})
	safePods = []string{
		`hostPID: false, volumes: null`, `volumes: [{name: a, emptyDir: {}}, {name: b, secret: {secretName: b}}, {name: c}]`,
		`securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: "1"}]}`,
	}
	unsafePods = []string{
		`hostPID: true`, `hostIPC: true`, `hostNetwork: true`, `volumes: [{name: a, emptyDir: {}}, {name: b, hostPath: {path: /}}]`,
		`volumes: [{name: a, gitRepo: {repository: a}}]`, `volumes: [{name: a, nfs: {server: a.invalid, path: /}}]`,
		`securityContext: {sysctls: [{name: kernel.msgmax, value: "1"}]}`, `securityContext: {seccompProfile: {type: Unconfined}}`,
	}
)

func podCases() []ruleCase {
	both := func(resource, format string, allowed, refused []string) []ruleCase {
		return ruleCases(resource, each(format, allowed...), each(format, refused...))
	}
	return slices.Concat(
		both("functions", `{podspec: {containers: [{name: a}, {name: b, %s}]}}`, safeContainers, unsafeContainers),
		both("environments", `{runtime: {podspec: {containers: null, %s}}}`, safePods, unsafePods),
		both("environments", `{runtime: {container: {%s}}}`, safeContainers[:1], unsafeContainers[:1]),
		both("environments", `{runtime: null, builder: {container: {%s}}}`, safeContainers[:1], unsafeContainers[:1]),
		both("environments", `{builder: {podspec: {initContainers: [{%s}]}}}`, nil, unsafeContainers[:1]),
		both("messagequeuetriggers", `{podspec: {%s}}`, safePods[:1], unsafePods[:1]),
	)
}

func imageCases() []ruleCase {
	const theirs = "registry.example.com/org/packages/other/code"
	return slices.Concat(
		ruleCases("packages",
			each(`{deployment: {oci: {image: %q}}}`, "registry.example.com/org/packages/OWN/code:1", "images.example.com:5000/OWN/code",
				"images.example.com:5000/python:3", "registry.example.com/org/runtimes/python/env", "busybox"),
			each(`{deployment: {oci: {image: %q}}}`, theirs, "registry.example.com/org/packages/OWN0/code", "REGISTRY.example.com:443/org/packages/other/code",
				"org/packages/other/code", "images.example.com:5000/other/code", "Images.example.com.:5000/other/code")),
		ruleCases("environments", nil, []string{`{runtime: {image: ` + theirs + `}}`, `{builder: {container: {image: ` + theirs + `}}}`}),
		ruleCases("functions", nil, []string{`{podspec: {containers: [{image: ` + theirs + `}]}}`, `{podspec: {volumes: [{name: a, image: {reference: ` + theirs + `}}]}}`}),
	)
}

// Kubernetes' own level is the reference: it admits each pod that we do.
func TestTenantsPodsMeetBaselineAndTheirOtherWorkloadsAreLeftAlone(t *testing.T) {
	useChart(t, defaultValues)
	tenant, strict := newTenant(t), newNamespace(t, "strict")
	testutil.Check(t, plane.PatchLabels(t.Context(), strict, map[string]any{"pod-security.kubernetes.io/enforce": "baseline"}))
	createPod := func(namespace, spec string) error {
		testutil.Must(plane.Token(t.Context(), namespace, "default"))(t)
		return errOf(plane.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{ObjectMeta: named("a"), Spec: *parse[corev1.PodSpec](t, spec)}, dryCreate))
	}
	const container = `{containers: [{name: a, image: a, %s}]}`
	const onNode = `{containers: [{name: a, image: a}], hostPID: true}`
	checkVerdicts(t, tenant, verdict{"functions", "{podspec: " + onNode + "}", "hostPID"})
	testutil.Check(t, createPod(tenant, onNode))
	testutil.Eventually(t, func() error { return refusal(createPod(strict, onNode), "PodSecurity") })
	for _, spec := range slices.Concat(each(container, safeContainers...), each(`{containers: [{name: a, image: a}], %s}`, safePods...)) {
		testutil.Check(t, createPod(strict, spec))
	}

	environments := plane.Dynamic.Resource(cluster.FissionResource("environments")).Namespace(tenant)
	for key, values := range map[string]map[string]bool{
		"container.apparmor.security.beta.kubernetes.io/env": {"unconfined": false, "runtime/default": true, "localhost/ours": true},
		"k8s.v1.cni.cncf.io/networks":                        {"storage": false},
		"example.com/team":                                   {"unconfined": true},
	} {
		for value, isAllowed := range values {
			environment := fissionObject(t, "environments", "{}")
			environment.SetAnnotations(map[string]string{key: value})
			if _, err := environments.Create(t.Context(), environment, dryCreate); (err == nil) != isAllowed {
				t.Errorf("%s=%s: %v", key, value, err)
			}
		}
	}
}
