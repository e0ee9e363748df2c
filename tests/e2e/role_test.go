//go:build linux

package e2e

import (
	"debug/elf"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
)

// The roles share one network, so those that listen get ports of their own.
const (
	routerURL   = "http://127.0.0.1:18001"
	executorURL = "http://127.0.0.1:18002"
	storageURL  = "http://127.0.0.1:18003"
)

var (
	portFlags = map[string]string{"--routerPort": "18001", "--executorPort": "18002", "--storageServicePort": "18003"}
	services  = strings.NewReplacer(
		"http://router.fission", routerURL,
		"http://router-internal.fission", "http://127.0.0.1",
		"http://executor.fission", executorURL,
		"http://storagesvc.fission", storageURL)

	// roleNames are those of the chart's workloads.
	roleNames = []string{"executor", "router", "buildermgr", "timer", "kubewatcher", "mqtrigger-kafka", "mqtrigger-keda", "canaryconfig", "logger", "storagesvc"}
)

// role is one process of the bundle. It runs as in a pod: in a root of its own,
// with the chart's arguments and environment and its ServiceAccount's token.
type role struct {
	name, root, log string
	args, env       []string
	// readyURL is ours; probeURL is the chart's readiness probe, if there is one.
	readyURL, probeURL string
	metricsURL         string

	process *os.Process
	exited  chan struct{}
}

func newRole(t *testing.T, c *cluster.Cluster, name string, pod corev1.PodSpec, bundle, logs string) *role {
	containers := slices.Concat(pod.InitContainers, pod.Containers)
	at := slices.IndexFunc(containers, func(c corev1.Container) bool { return slices.Contains(c.Command, "/fission-bundle") })
	if at < 0 {
		t.Fatalf("Fission's chart has no workload %s that runs /fission-bundle", name)
	}
	container, number := containers[at], slices.Index(roleNames, name)
	status, metrics := fmt.Sprintf("127.0.0.1:%d", 18100+number), fmt.Sprintf("127.0.0.1:%d", 18200+number)
	server := must(url.Parse(c.Admin.Host))(t)
	r := &role{
		name:       name,
		root:       filepath.Join(os.Getenv(scratchVariable), name),
		log:        filepath.Join(logs, name+".log"),
		readyURL:   "http://" + status + "/readyz",
		metricsURL: "http://" + metrics + "/metrics",
		env: []string{
			"KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port(),
			"NSWATCH_STATUS_ADDR=" + status, "METRICS_ADDR=" + metrics,
		},
	}
	for i, arg := range container.Args {
		if port := portFlags[container.Args[max(i-1, 0)]]; i > 0 && port != "" {
			arg, r.probeURL = port, "http://127.0.0.1:"+port+container.ReadinessProbe.HTTPGet.Path
		}
		r.args = append(r.args, services.Replace(arg))
	}
	if name == "storagesvc" {
		r.readyURL = r.probeURL // It follows no tenants.
	}
	for _, variable := range container.Env {
		value := services.Replace(variable.Value)
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			value = map[string]string{"metadata.namespace": cluster.FissionNamespace, "spec.nodeName": nodeName}[from.FieldRef.FieldPath]
		}
		r.env = append(r.env, variable.Name+"="+value)
	}
	r.furnish(t, c, pod.ServiceAccountName, bundle)
	return r
}

func (r *role) furnish(t *testing.T, c *cluster.Cluster, account, bundle string) {
	const secrets = "var/run/secrets/kubernetes.io/serviceaccount/"
	features := must(c.Client.CoreV1().ConfigMaps(cluster.FissionNamespace).Get(t.Context(), "feature-config", metav1.GetOptions{}))(t)
	for name, content := range map[string]string{
		secrets + "token":        must(c.Token(t.Context(), cluster.FissionNamespace, account))(t),
		secrets + "ca.crt":       string(must(os.ReadFile(c.Admin.CAFile))(t)),
		secrets + "namespace":    cluster.FissionNamespace,
		"etc/config/config.yaml": features.Data["config.yaml"],
		"etc/resolv.conf":        "nameserver " + nameServer + "\n",
		"fission-bundle":         "",
	} {
		check(t, os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
		check(t, os.WriteFile(r.path(name), []byte(content), 0o644))
	}
	for _, name := range []string{"tmp", "var/log", archiveFolder} {
		check(t, os.MkdirAll(r.path(name), 0o755))
	}
	check(t, unix.Mount(bundle, r.path("fission-bundle"), "", unix.MS_BIND, ""))
	if isStatic(t, bundle) {
		return
	}
	for _, name := range []string{"/lib", "/lib64", "/usr"} {
		if _, err := os.Stat(name); err == nil {
			check(t, os.Mkdir(r.path(name), 0o755))
			check(t, unix.Mount(name, r.path(name), "", unix.MS_BIND|unix.MS_REC, ""))
		}
	}
}

func isStatic(t *testing.T, program string) bool {
	file, err := elf.Open(program)
	if err != nil {
		t.Fatalf("FISSION_BUNDLE is not a Linux program: %v", err)
	}
	defer func() { check(t, file.Close()) }()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

func (r *role) path(name string) string { return filepath.Join(r.root, name) }

func (r *role) start(t *testing.T) {
	log := must(os.OpenFile(r.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644))(t)
	command := exec.Command("/fission-bundle", r.args...)
	command.Env, command.Dir, command.Stdout, command.Stderr = r.env, "/", log, log
	command.SysProcAttr = &syscall.SysProcAttr{Chroot: r.root, Pdeathsig: syscall.SIGKILL}
	check(t, command.Start())
	check(t, log.Close())
	exited := make(chan struct{})
	r.process, r.exited = command.Process, exited
	go func() {
		_ = command.Wait() // The log says why.
		close(exited)
	}()
}

func (r *role) kill() {
	_ = r.process.Kill() // It fails only if the process has ended.
	<-r.exited
}

func (r *role) requireAlive(t *testing.T) {
	t.Helper()
	select {
	case <-r.exited:
		log, _ := os.ReadFile(r.log)
		t.Fatalf("the %s has exited. Its log ends:\n%s", r.name, log[max(0, len(log)-3000):])
	default:
	}
}

// await returns as soon as one of the role's probes passes.
func (r *role) await(t *testing.T, probe string) {
	t.Helper()
	eventually(t, "the "+r.name+" to be ready (was the bundle ported?)", func() error {
		r.requireAlive(t)
		return get(probe).want(200)
	})
}

// memory returns a line of the process's smaps_rollup, in bytes.
func (r *role) memory(t *testing.T, field string) int {
	words := strings.Fields(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", r.process.Pid)))(t)))
	return 1024 * must(strconv.Atoi(words[slices.Index(words, field+":")+1]))(t)
}
