package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	storage "nswatch-tests/internal/archives"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/archives"
)

// startStorage guards a stand-in for Fission's storage service, under that role's account.
func startStorage(t *testing.T, store *storage.StandIn, master string) (_ *archives.Handler, end func()) {
	m := startKeyRole(t, nswatch.RoleStoragesvc, false)
	testutil.Check(t, m.Bootstrap(t.Context(), "default"))
	ctx, cancel := context.WithCancel(t.Context())
	return archives.Wrap(ctx, archives.Config{
		ArchiveHost: nswatch.ArchiveHost{Master: []byte(master), IDPrefix: storage.IDPrefix, DefaultPodNamespaces: []string{"kube-public"}},
		Judge:       m.(nswatch.ArchiveJudge),
		Store:       store,
		Cluster:     testutil.Must(archives.NewCluster(configOf(t, fissionNS, "fission-storagesvc")))(t),
		IsStatic:    func(name string) bool { return name == "default" },
		Logger:      slog.New(slog.NewTextHandler(shownOnFailure(t, "the storage service's log"), nil)),
	}, store), func() { cancel(); stop(t, m) }
}

func upload(t *testing.T, client storage.Client, content string) (id string) {
	t.Helper()
	// The storage service may hear of a key a moment after the test does.
	testutil.Eventually(t, func() (err error) {
		id, err = client.Upload(content)
		return err
	})
	return id
}

func nameInPackage(t *testing.T, namespace, name, id string) {
	createPackageAt(t, namespace, name, "http://storagesvc.fission"+storage.Path(id))
}

// createPackageAt makes one that the API server admits, but that Fission's types cannot hold.
func createPackageAt(t *testing.T, namespace, name, url string) {
	pkg := fissionObject(t, "packages", fmt.Sprintf("deployment: {url: %q}", url))
	pkg.SetName(name)
	pkg.Object["status"] = map[string]any{"lastUpdateTimestamp": "2020-01-01t00:00:00z"}
	packages := plane.Dynamic.Resource(cluster.FissionResource("packages")).Namespace(namespace)
	testutil.Check(t, errOf(packages.Create(t.Context(), pkg, metav1.CreateOptions{})))
	t.Cleanup(func() { dropPackages(t, namespace) })
}

func dropPackages(t *testing.T, namespace string) {
	packages := plane.Dynamic.Resource(cluster.FissionResource("packages")).Namespace(namespace)
	testutil.Check(t, packages.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func TestKeysKeepArchivesApart(t *testing.T) {
	useChart(t, defaultValues)
	setSettings(t, "archives: {keys: true, isolate: false}")
	putKey(t, fissionNS, "one", "")
	executor := startKeyRole(t, nswatch.RoleExecutor, true, nswatch.FeatureKeys)
	owner, other := provisionedTenant(t, executor), provisionedTenant(t, executor)
	store := &storage.StandIn{}
	older := upload(t, storage.From("10.0.0.1", store, ""), "older")
	nameInPackage(t, owner, "older", older)

	service, end := startStorage(t, store, "one")
	with := func(key string) storage.Client { return storage.From("10.0.0.1", service, key) }
	ownersKey, othersKey := awaitKey(t, owner, ""), awaitKey(t, other, "")
	private, unowned := upload(t, with(ownersKey), "private"), upload(t, with("one"), "unowned")
	testutil.Check(t, errors.Join(
		with(ownersKey).Lists(older, private), with(ownersKey).Reads(older, "older"), with(ownersKey).Reads(private, "private"),
		with(othersKey).Lists(), with(othersKey).CannotUse(older, private), with(othersKey).Reads(unowned, "unowned"),
		storage.Want(http.StatusNotFound, errOf(with(othersKey).Do(http.MethodDelete, unowned))),
		with("one").Lists(older, private, unowned), with("one").Reads(private, "private"),
		storage.Want(http.StatusUnauthorized, with("").Lists()), storage.Want(http.StatusUnauthorized, with("wrong").Lists())))

	// The migration has run, so a Package gives nothing any more, even after a restart.
	nameInPackage(t, other, "taken", older)
	nameInPackage(t, other, "claimed", unowned)
	end()
	service, _ = startStorage(t, store, "one")
	testutil.Check(t, errors.Join(with(othersKey).Lists(), with(othersKey).CannotUse(older)))

	// A key lasts for as long as its master is the present one or the old one.
	putKey(t, fissionNS, "two", "one")
	newKey := awaitKey(t, owner, ownersKey)
	testutil.Eventually(t, func() error {
		return errors.Join(with(newKey).Reads(private, "private"), with("two").Reads(private, "private"))
	})
	testutil.Check(t, with(ownersKey).Reads(private, "private"))
	putKey(t, fissionNS, "two", "")
	testutil.Eventually(t, func() error { return storage.Want(http.StatusUnauthorized, with(ownersKey).Lists()) })

	// A new namespace of the same name inherits nothing.
	testutil.Check(t, plane.Unlabel(t.Context(), owner))
	testutil.Check(t, plane.Client.CoreV1().Secrets(owner).Delete(t.Context(), keySecret, metav1.DeleteOptions{}))
	testutil.Eventually(t, func() error { return storage.Want(http.StatusUnauthorized, with(newKey).Lists()) })
	testutil.Check(t, plane.DeleteNamespace(t.Context(), owner))
	createNamespace(t, owner, nil)
	testutil.Check(t, plane.Label(t.Context(), owner))
	namesake := with(awaitKey(t, owner, newKey))
	testutil.Eventually(t, func() error { return namesake.Lists() })
	testutil.Check(t, namesake.CannotUse(older, private))
}

// createPodAt reports an address as a kubelet would.
func createPodAt(t *testing.T, namespace, address string) {
	testutil.Check(t, errOf(plane.Token(t.Context(), namespace, "fission-fetcher")))
	pod := createKeyedPod(t, namespace)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address, PodIPs: []corev1.PodIP{{IP: address}}}
	testutil.Check(t, errOf(plane.Client.CoreV1().Pods(namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})))
}

func TestAddressesKeepArchivesApart(t *testing.T) {
	useChart(t, "{betweenTenants: {references: {sharedNamespaces: [common]}}}")
	owner, other := newTenant(t), newTenant(t)
	createNamespace(t, "common", nil)
	store := &storage.StandIn{}
	older := upload(t, storage.From("10.0.0.1", store, ""), "older")
	nameInPackage(t, owner, "older", older)
	service, _ := startStorage(t, store, "")
	podIn := func(namespace, address string) storage.Client {
		createPodAt(t, namespace, address)
		return storage.From(address, service, "")
	}
	admin := storage.From("127.0.0.1", service, "")
	adminAs := func(tenant string) storage.Client {
		return storage.Client{HTTP: admin.HTTP, URL: admin.URL + "/tenants/" + tenant}
	}
	fromOwner, fromOther := podIn(owner, "10.0.0.1"), podIn(other, "10.0.0.2")
	private, given := upload(t, fromOwner, "private"), upload(t, adminAs(owner), "given")
	shared, unowned := upload(t, adminAs("common"), "shared"), upload(t, admin, "unowned")
	testutil.Check(t, errors.Join(
		fromOwner.Lists(older, private, given), fromOwner.Reads(older, "older"),
		fromOther.Lists(), fromOther.CannotUse(older, private, given, unowned), fromOther.Reads(shared, "shared"),
		storage.Want(http.StatusNotFound, errOf(fromOther.Do(http.MethodDelete, shared))),
		admin.Lists(older, private, given, shared, unowned), storage.Want(http.StatusNotFound, adminAs("absent").Lists())))

	// The static namespace "default" has its pods elsewhere here.
	static := podIn("kube-public", "10.0.0.3")
	built := upload(t, static, "built")
	testutil.Check(t, errors.Join(static.Reads(unowned, "unowned"), static.CannotUse(private), adminAs("default").Lists(built)))

	// An address that two tenants claim is nobody's.
	createPodAt(t, other, "10.0.0.1")
	fromOwner.HTTP.Timeout = 100 * time.Millisecond
	testutil.Eventually(t, func() error { return storage.Want(http.StatusServiceUnavailable, fromOwner.Lists()) })
}
