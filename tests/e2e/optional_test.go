//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

const (
	prometheusAddress = node.Address + ":19090"
	kafkaAddress      = node.Address + ":19092"
)

// optionalValues add the Kafka, canary and logger roles, and have the pruner run each minute.
var optionalValues = strings.Join([]string{
	"kafka.enabled=true", "kafka.brokers=" + kafkaAddress,
	"canaryDeployment.enabled=true", "prometheus.serviceEndpoint=http://" + prometheusAddress,
	// InfluxDB brings the logger. Neither it nor fluent-bit is under test.
	"influxdb.enabled=true", "influxdb.image=" + node.Busybox, "busyboxImage=" + node.Busybox,
	"logger.fluentdImageRepository=local.test", "logger.fluentdImage=runtime", "logger.fluentdImageTag=1",
	"storagesvc.archivePruner.interval=1",
}, ",")

func (w *world) withEveryRole(step func(*testing.T)) func(*testing.T) {
	return w.withValues(optionalValues, step)
}

func listen(t *testing.T, address string) net.Listener {
	listener := testutil.Must(net.Listen("tcp4", address))(t)
	t.Cleanup(func() { testutil.Check(t, listener.Close()) })
	return listener
}

func serve(t *testing.T, address string, handler http.HandlerFunc) {
	listener := listen(t, address)
	go func() { _ = http.Serve(listener, handler) }() // It ends with the test.
}

func (w *world) optionalRoles(t *testing.T) {
	const tenant = "optional"
	hello := w.servedTenant(t, tenant)

	t.Run("KafkaTriggerReachesTheBroker", func(t *testing.T) {
		broker := listen(t, kafkaAddress).(*net.TCPListener)
		testutil.Check(t, errors.Join(broker.SetDeadline(time.Now().Add(patience)), w.createQueueTrigger(tenant, "fission")))
		testutil.Check(t, testutil.Must(broker.Accept())(t).Close())
	})
	t.Run("CanaryIsEvaluated", func(t *testing.T) {
		var asked atomic.Bool
		serve(t, prometheusAddress, func(w http.ResponseWriter, request *http.Request) {
			if strings.Contains(request.FormValue("query"), tenant) {
				asked.Store(true)
			}
			http.Error(w, "no data", http.StatusServiceUnavailable)
		})
		testutil.Check(t, w.createFunction(tenant, "newer", "poolmgr", fromCode))
		testutil.Check(t, w.create(tenant, "httptriggers", "split", `
spec: {relativeurl: /$NS/split, methods: [GET], functionref: {type: function-weights, name: "", functionweights: {hello: 50, newer: 50}}}`))
		testutil.Check(t, w.create(tenant, "canaryconfigs", "canary", `
spec: {trigger: split, oldfunction: hello, newfunction: newer, duration: 1s, weightincrement: 10, failurethreshold: 10}
status: {status: pending}`))
		eventually(t, "a query about the tenant", func() error { return unless(asked.Load(), "Prometheus has had none") })
	})
	t.Run("LoggerLinksThePodsLog", func(t *testing.T) {
		eventually(t, "the link", func() error {
			links := testutil.Must(filepath.Glob("/var/log/fission/" + hello.Pod + "_" + tenant + "_*"))(t)
			if len(links) == 0 {
				return os.ErrNotExist
			}
			_, err := os.Stat(links[0])
			return err
		})
	})
	t.Run("DoctorIsSilent", w.requireDoctorSilent)
}

// tools/fission-on-node mounts this folder of the node at /fission in storagesvc.
func archive(name string) string { return "/var/lib/archives/fission-functions/" + name }

// storedArchives has, for each old archive, the namespace that owns it and the one whose Package names it.
var storedArchives = []struct {
	owner, namer string
	stays        bool
}{
	{"keeper", "keeper", true},
	{"former", "former", true},
	{"", "never", true},
	{"deleted", "", true},
	{"former", "keeper", false},
	{"", "", false},
}

func storedArchive(i int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", i) }

// storeArchives stores them once, beside a Package whose URL cannot be parsed.
func (w *world) storeArchives(t *testing.T) {
	if w.hasArchives {
		return
	}
	w.namespacesUntil(t, w.all, labelled, "keeper", "former")
	w.namespacesUntil(t, w.all, nil, "never")
	testutil.Check(t, w.create("never", "packages", "garbled", `
spec: {environment: {namespace: $NS, name: env}, deployment: {type: url, url: "%zz"}}
status: {buildstatus: none}`))
	testutil.Check(t, errors.Join(w.awaitCondition("True", "former"), w.Unlabel(t.Context(), "former")))
	uids := map[string]string{"keeper": string(w.uid(t, "keeper")), "former": string(w.uid(t, "former")), "deleted": "1"}
	for i, stored := range storedArchives {
		name := storedArchive(i)
		if stored.namer != "" {
			testutil.Check(t, w.createPackageOf(stored.namer, fmt.Sprint("stored", i), "/fission/fission-functions/"+name))
		}
		if stored.owner != "" {
			testutil.Check(t, os.WriteFile(archive(name+".nswatch-owners"), []byte(stored.owner+"/"+uids[stored.owner]), 0o644))
		}
		storeOld(t, name)
	}
	w.hasArchives = true
}

func storeOld(t *testing.T, name string) {
	old := time.Now().Add(-time.Hour)
	testutil.Check(t, errors.Join(os.WriteFile(archive(name), []byte(name), 0o644), os.Chtimes(archive(name), old, old)))
}

func (w *world) pruner(t *testing.T) {
	w.storeArchives(t)
	// The pruner goes in order of name, so it has been through all once the last has gone.
	patiently(t, "the orphan to be pruned", func() error {
		_, err := os.Stat(archive(storedArchive(len(storedArchives) - 1)))
		return unless(err != nil, "it is still there")
	})
	for i, stored := range storedArchives {
		left := testutil.Must(filepath.Glob(archive(storedArchive(i) + "*")))(t)
		if stays := slices.Contains(left, archive(storedArchive(i))); stays != stored.stays || !stays && len(left) > 0 {
			t.Errorf("of %+v, there is %q", stored, left)
		}
	}
}
