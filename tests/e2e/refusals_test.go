//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const brokerSettings = `node.id=1
process.roles=broker,controller
listeners=PLAINTEXT://%s,CONTROLLER://127.0.0.1:19093
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:19093
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
log.dirs=%s
`

func kafka(class string, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(cluster.Root(), "tools", "kafka"), append([]string{class}, args...)...)
}

func runKafka(t *testing.T, input, class string, args ...string) {
	t.Helper()
	command := kafka(class, args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", class, err, output)
	}
}

func startKafka(t *testing.T) {
	dir := t.TempDir()
	settings := filepath.Join(dir, "server.properties")
	testutil.Check(t, os.WriteFile(settings, fmt.Appendf(nil, brokerSettings, kafkaAddress, filepath.Join(dir, "logs")), 0o600))
	runKafka(t, "", "kafka.tools.StorageTool", "format", "--cluster-id", "bnN3YXRjaC1lMmUtdGVzdA", "--config", settings)
	broker := kafka("kafka.Kafka", settings)
	testutil.Check(t, broker.Start())
	t.Cleanup(func() { _, _ = broker.Process.Kill(), broker.Wait() })
	patiently(t, "the broker", func() error {
		connection, err := net.Dial("tcp", kafkaAddress)
		if err == nil {
			err = connection.Close()
		}
		return err
	})
}

// refusedTriggers has triggers meet the router's 429, its 503 and a suspension.
func (w *world) refusedTriggers(t *testing.T) {
	const tenant, neighbour = "refused", "refused-neighbour"
	startKafka(t)
	w.installChart(t, cluster.Chart(), "--set", "plans.slow.requestsPerSecond=5,plans.slow.burst=1")
	w.installFission(t, release{bundle: given.bundle, values: optionalValues + ",kafka.version=2.8.0"})
	w.tenants(t, tenant, neighbour)
	produce := func(namespace, prefix string, count int) {
		runKafka(t, strings.Join(numbered(prefix, count), "\n")+"\n", "kafka.tools.ConsoleProducer", "--bootstrap-server", kafkaAddress, "--topic", namespace+".topic")
	}
	awaitEachOnce := func(t *testing.T, namespace, prefix string, count int) {
		t.Helper()
		patiently(t, "the messages", func() (err error) {
			for _, message := range numbered(prefix, count) {
				heard := w.heard(t, namespace, "message/"+message)
				err = errors.Join(err, unless(heard == 1, "%s came %d times", message, heard))
			}
			return err
		})
	}
	for _, namespace := range []string{tenant, neighbour} {
		testutil.Check(t, errors.Join(w.createHello(namespace), w.createQueueTrigger(namespace, "fission")))
		awaitServed(t, namespace+"/hello")
		// A new consumer begins at the end of its topic.
		patiently(t, "its consumer", func() error {
			produce(namespace, "first", 1)
			return unless(w.heard(t, namespace, "message/first0") > 0, "it has passed nothing on")
		})
	}
	refusals := func(status string) int { return w.routerMetric(t, "nswatch_calls_refused_total", `code="`+status+`"`) }
	awaitRefusal := func(t *testing.T, status string, since int) {
		patiently(t, "a refusal with "+status, func() error { return unless(refusals(status) > since, "there is none") })
	}

	t.Run("OverTheRate", func(t *testing.T) {
		w.setLabel(t, tenant, planLabel, "slow")
		before := refusals("429")
		produce(tenant, "many", 40)
		awaitEachOnce(t, tenant, "many", 40)
		awaitRefusal(t, "429", before)
	})
	t.Run("AWatchOverTheRate", func(t *testing.T) {
		heard, before := w.heard(t, tenant, "watch"), refusals("429")
		var services atomic.Int32
		addService := func(string) error {
			return failure(w.Client.CoreV1().Services(tenant).Create(t.Context(), &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("burst-", services.Add(1))},
				Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "a.test"}}, metav1.CreateOptions{}))
		}
		forEach(t, numbered("", 10), addService)
		testutil.Check(t, w.createWatchTrigger(tenant, "services", "service"))
		// With etcd 3.4, a watch from the newest version begins only once such an object changes.
		patiently(t, "the watch", func() error {
			return errors.Join(addService(""), unless(w.heard(t, tenant, "watch") > heard, "it is silent"))
		})
		patiently(t, "every event", func() error {
			// From v1.26 a function has a Service too.
			all := testutil.Must(w.Client.CoreV1().Services(tenant).List(t.Context(), metav1.ListOptions{}))(t).Items
			return unless(w.heard(t, tenant, "watch") >= heard+len(all), "some are missing")
		})
		awaitRefusal(t, "429", before)
	})
	t.Run("AWaitingMessageOutlastsASuspensionAndItsRole", func(t *testing.T) {
		w.setLabel(t, tenant, planLabel, "unknown")
		before := refusals("503")
		produce(tenant, "held", 3)
		awaitRefusal(t, "503", before)
		produce(neighbour, "meanwhile", 3)
		awaitEachOnce(t, neighbour, "meanwhile", 3)
		w.setLabel(t, tenant, suspendedLabel, "true")
		patiently(t, "its pods to go", func() error { return unless(len(w.podsOf(t, tenant, "")) == 0, "some stay") })
		w.awaitRestart(t, w.kill(t, "mqtrigger-kafka"))
		testutil.Check(t, w.PatchLabels(t.Context(), tenant, map[string]any{planLabel: nil, suspendedLabel: nil}))
		awaitEachOnce(t, tenant, "held", 3)
	})
}
