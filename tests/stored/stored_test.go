package stored_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatch"
	storage "nswatch-tests/internal/archives"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/archives"
	"nswatch/native"
)

type site struct {
	*testing.T
	*cluster.Cluster
}

// newSite installs today's chart with the flags, over which a test writes what was stored.
func newSite(t *testing.T, flags ...string) site {
	s := site{t, testutil.Must(cluster.Start(cluster.Options{}))(t)}
	t.Cleanup(func() { testutil.Check(t, s.Close()) })
	testutil.Check(t, s.InstallStandInCRDs(t.Context()))
	testutil.Must(s.Helm(t.Context(), "", append([]string{"install", "nswatch", cluster.Chart(), "-n", "fission", "--create-namespace"}, flags...)...))(t)
	testutil.Check(t, s.WaitForPolicies(t.Context()))
	return s
}

func (s site) kubectl(args ...string) string {
	s.Helper()
	return testutil.Must(s.Kubectl(s.Context(), "", args...))(s)
}

// restoreChartData puts a release's file into the chart's ConfigMap.
func (s site) restoreChartData(release, name string) {
	patch := testutil.Must(json.Marshal(object{"data": object{name: string(read(s.T, release, name))}}))(s)
	s.kubectl("patch", "configmap", "nswatch", "-n", "fission", "--patch", string(patch))
}

// restoreTenant writes to etcd, as restoring a backup does. Keys and owners depend on the
// namespace's UID, which the API server lets nobody choose.
func (s site) restoreTenant(namespace corev1.Namespace) {
	etcd := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(s.Dir, "etcd-client:0"))
	}}}
	put := map[string][]byte{"key": []byte("/registry/namespaces/" + namespace.Name), "value": testutil.Must(json.Marshal(namespace))(s)}
	answer := testutil.Must(etcd.Post("http://etcd/v3/kv/put", "application/json", bytes.NewReader(testutil.Must(json.Marshal(put))(s))))(s)
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode != http.StatusOK {
		s.Fatalf("etcd answers %s", testutil.Must(io.ReadAll(answer.Body))(s))
	}
}

// start runs a role under its account, until it serves the tenant acme.
func (s site) start(role nswatch.Role) nswatch.NamespaceManager {
	options := nswatch.Options{
		RESTConfig: testutil.Must(s.ServiceAccountConfig(s.Context(), "fission", "fission-"+string(role)))(s),
		IgnoreEnv:  true, FissionNamespace: "fission", Role: role, Provision: role == nswatch.RoleExecutor,
		Logger: slog.New(slog.NewTextHandler(s.Output(), nil)),
	}
	if role != nswatch.RoleStoragesvc {
		options.WaitForRole = role
	}
	m := testutil.Must(native.Open(options))(s)
	s.Cleanup(func() { testutil.Check(s, m.Close()); <-m.Done() })
	testutil.Check(s, m.(nswatch.FeatureAnnouncer).AnnounceFeature(nswatch.FeatureKeys))
	testutil.Eventually(s, func() error {
		record, err := m.Record("acme")
		if err == nil && !record.IsActive() {
			return fmt.Errorf("the %s does not serve the tenant: %+v", role, record)
		}
		return err
	})
	return m
}

// unchanged returns a check that nobody has written the objects of these kinds in acme.
func (s site) unchanged(what ...string) (verify func()) {
	get := append([]string{"get", "-n", "acme", "-o", "yaml"}, what...)
	before := s.kubectl(get...)
	return func() {
		if now := s.kubectl(get...); now != before {
			s.Errorf("the tenant's objects became:\n%s\nwere:\n%s", now, before)
		}
	}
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

func TestATenantOfTheFirstReleaseSurvivesAnUpgrade(t *testing.T) {
	s := newSite(t, "--values", filepath.Join(cluster.Chart(), "values-isolation.yaml"))
	s.restoreChartData("0.1", "profile.json")
	tenant := testutil.Must(s.CreateNamespace(t.Context(), "acme", map[string]string{"fission.io/managed": "true"}))(t)
	manifest := fmt.Sprintf(storedBinding, "logger", tenant.UID, "fission-fluentbit", "fission")
	for role := range strings.FieldsSeq("fetcher builder") {
		manifest += fmt.Sprintf(storedBinding, role, tenant.UID, "fission-"+role, "acme")
	}
	for role := range strings.FieldsSeq("executor buildermgr router timer kubewatcher kafka keda canaryconfig") {
		manifest += fmt.Sprintf(storedBinding, role, tenant.UID, "fission-"+role, "fission")
	}
	testutil.Check(t, s.Apply(t.Context(), manifest))
	defer s.unchanged("rolebindings", "--field-selector", "metadata.name!=nswatch-caller")()

	// The router serves it with no provisioner. That then finds no binding to change.
	s.start(nswatch.RoleRouter)
	s.start(nswatch.RoleExecutor)
	t.Run("commands", func(t *testing.T) { testCommands(t, s.Cluster, string(tenant.UID)) })
	s.kubectl("get", "-n", "acme", "networkpolicy/nswatch", "resourcequota/nswatch", "limitrange/nswatch",
		"serviceaccount/fission-fetcher", "serviceaccount/fission-builder")
}

// The release 0.2 wrote these files, under values-layer3.yaml and with the master key "master".
func TestATenantOfTheSecondReleaseKeepsItsObjectsKeyAndArchives(t *testing.T) {
	s := newSite(t, "--values", filepath.Join(cluster.Chart(), "values-layer3.yaml"))
	s.restoreChartData("0.2", "profile.json")
	s.restoreChartData("0.2", "settings.json")
	s.kubectl("create", "secret", "generic", "fission-internal-auth", "-n", "fission", "--from-literal", "secret=master")
	var tenant corev1.Namespace
	testutil.Check(t, yaml.UnmarshalStrict(read(t, "0.2", "namespace.yaml"), &tenant))
	s.restoreTenant(tenant)
	s.kubectl("create", "--filename", "testdata/0.2/objects.json")
	key := testutil.Must(s.Client.CoreV1().Secrets("acme").Get(t.Context(), "fission-internal-auth", metav1.GetOptions{}))(t).Data["secret"]
	defer s.unchanged("rolebindings,serviceaccounts,secrets,resourcequotas,limitranges,networkpolicies")()

	s.start(nswatch.RoleRouter)
	signsWith := testutil.Must(s.start(nswatch.RoleExecutor).(nswatch.PodKeys).PodKey(t.Context(), "acme", []byte("master")))(t)
	if !bytes.Equal(signsWith, key) {
		t.Errorf("the executor signs with %q, but the tenant's pods hold %q", signsWith, key)
	}

	var files map[string]string
	testutil.Check(t, yaml.UnmarshalStrict(read(t, "0.2", "archives.yaml"), &files))
	store, ids := &storage.StandIn{}, map[string]string{}
	for name, content := range files {
		testutil.Check(t, store.Put(name, []byte(content)))
		ids[content] = storage.IDPrefix + name
	}
	// The stored marker says that the migration has run, so this Package must give the tenant nothing.
	testutil.Check(t, s.Apply(t.Context(), fmt.Sprintf(`{"apiVersion": "fission.io/v1", "kind": "Package", "metadata": {"name": "claim", "namespace": "acme"},
		"spec": {"deployment": {"url": %q}}}`, "http://storagesvc.fission"+storage.Path(ids["unowned"]))))
	acme := storage.From("10.0.0.1", archives.Wrap(t.Context(), archives.Config{
		ArchiveHost: nswatch.ArchiveHost{Master: []byte("master"), IDPrefix: storage.IDPrefix},
		Judge:       s.start(nswatch.RoleStoragesvc).(nswatch.ArchiveJudge),
		Store:       store,
		Logger:      slog.New(slog.DiscardHandler),
	}, store), string(key))
	testutil.Check(t, errors.Join(
		acme.Lists(ids["uploaded"], ids["migrated"]), acme.Reads(ids["uploaded"], "uploaded"), acme.Reads(ids["migrated"], "migrated"),
		acme.CannotUse(ids["another tenant's"], ids["unowned"])))
}
