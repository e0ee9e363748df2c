//go:build linux

package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/archives"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const (
	storageURL = "http://storagesvc.fission"
	keySecret  = "fission-internal-auth"
)

// largeCode is too long for a Package to hold as a literal.
var largeCode = strings.Repeat("large ", 50_000)

func init() { addStep(withDefaults, "Archives", (*world).archives) }

func failure[T any](_ T, err error) error { return err }

// keyOf is empty if the namespace has none, as in every one on v1.22.
func (w *world) keyOf(t *testing.T, namespace string) string {
	secret, err := w.Client.CoreV1().Secrets(namespace).Get(context.Background(), keySecret, metav1.GetOptions{})
	if gone(secret, err) == nil {
		return ""
	}
	testutil.Check(t, err)
	return string(secret.Data["secret"])
}

// storageFrom is what the function hello of a namespace can do: it asks from its pod, with its namespace's key.
func (w *world) storageFrom(t *testing.T, namespace string) archives.Client {
	in := w.inside(t, namespace, awaitServed(t, namespace+"/hello").Pod)
	return archives.Client{HTTP: in.Client, URL: storageURL, Key: w.keyOf(t, namespace)}
}

// storageOfAdministrator goes through a port-forward, as Fission's command does.
func (w *world) storageOfAdministrator(t *testing.T) archives.Client {
	forward := exec.CommandContext(t.Context(), testutil.Must(cluster.Tool("kubectl"))(t), "--kubeconfig", w.Kubeconfig,
		"port-forward", "--address", "127.0.0.1", "--namespace", cluster.FissionNamespace, w.role(t, "storagesvc").Name, ":8000")
	output := testutil.Must(forward.StdoutPipe())(t)
	testutil.Check(t, forward.Start())
	t.Cleanup(func() { _ = forward.Wait() }) // It is killed when the test ends.
	line := testutil.Must(bufio.NewReader(output).ReadString('\n'))(t)
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line)
	return archives.Client{HTTP: client, URL: "http://" + address, Key: w.keyOf(t, cluster.FissionNamespace)}
}

func (w *world) createPackageOf(namespace, name, id string) error {
	return w.create(namespace, "packages", name, fmt.Sprintf(`
spec: {environment: {namespace: $NS, name: env}, deployment: {type: url, url: %q}}
status: {buildstatus: none}`, storageURL+archives.Path(id)))
}

// archiveOf returns the id of a package's deployment archive.
func (w *world) archiveOf(t *testing.T, namespace, name string) string {
	address, _, _ := unstructured.NestedString(testutil.Must(w.read(namespace, "packages", name))(t).Object, "spec", "deployment", "url")
	return testutil.Must(url.Parse(address))(t).Query().Get("id")
}

// requireRuns makes a function of a package, which a new pod must fetch.
func (w *world) requireRuns(t *testing.T, namespace, function, executor, pkg, code string) {
	t.Helper()
	testutil.Check(t, w.createFunction(namespace, function, executor, strings.Replace(fromCode, "name: code", "name: "+pkg, 1)))
	got := awaitServed(t, namespace+"/"+function).Code
	testutil.Check(t, unless(got == code, "the code of %s is %.40q, want %.40q", function, got, code))
}

func (w *world) archives(t *testing.T) {
	const owner, other = "owner", "other"
	w.installChart(t, cluster.Chart(), "--set", "archives.isolate=false")
	w.tenants(t, owner, other)
	w.useStaticNamespace(t)
	testutil.Check(t, errors.Join(w.createHelloWith(owner, withBuilder), w.createHello(other)))
	isSigned := w.keyOf(t, cluster.FissionNamespace) != ""
	admin := w.storageOfAdministrator(t)

	// The stock command uploads so, in nobody's name.
	older := testutil.Must(admin.Upload(largeCode))(t)
	testutil.Check(t, w.createPackageOf(owner, "older", older))
	t.Run("AnUnownedArchiveRunsWithoutIsolate", func(t *testing.T) { w.requireRuns(t, owner, "older", "poolmgr", "older", largeCode) })
	t.Run("AnIdNamesNoOtherFile", func(t *testing.T) {
		testutil.Check(t, w.storageFrom(t, other).CannotUse("/etc/hostname", path.Dir(older)+"/../../etc/hostname"))
	})
	if isSigned {
		t.Run("KeysKeepArchivesApart", func(t *testing.T) { w.requireApart(t, owner, other) })
		t.Run("AKeyOpensNothingElse", func(t *testing.T) { w.requireKeyConfined(t, owner, other) })
		t.Run("ChangedMasterReachesTenants", func(t *testing.T) { w.rotateMaster(t, owner, other) })
	} else {
		t.Log("this Fission signs nothing, so tenants have no keys to test")
		testutil.Check(t, w.storageFrom(t, other).Reads(older, largeCode))
	}

	w.installChart(t, cluster.Chart())
	fromOwner, fromOther := w.storageFrom(t, owner), w.storageFrom(t, other)
	patiently(t, "isolation", func() error { return archives.Want(http.StatusNotFound, failure(fromOther.Do(http.MethodGet, older))) })
	t.Run("IsolateKeepsArchivesApart", func(t *testing.T) { w.requireApart(t, owner, other) })
	t.Run("OlderArchiveStaysItsOwners", func(t *testing.T) {
		testutil.Check(t, errors.Join(fromOwner.Reads(older, largeCode), fromOther.CannotUse(older)))
		// Its fetcher asks before the pod's address is reported.
		w.requireRuns(t, owner, "deployed", "newdeploy", "older", largeCode)
	})
	t.Run("TenantBuilds", func(t *testing.T) {
		testutil.Check(t, w.createSource(owner))
		w.awaitBuild(t, owner)
		w.requireRuns(t, owner, "built", "poolmgr", "source", strings.ToUpper(codeOf(owner)))
		testutil.Check(t, fromOther.CannotUse(w.archiveOf(t, owner, "source")))
	})
	unowned := testutil.Must(admin.Upload(largeCode))(t)
	t.Run("StaticNamespaceKeepsWorking", func(t *testing.T) {
		testutil.Check(t, w.createPackageOf(staticNamespace, "large", unowned))
		w.requireRuns(t, staticNamespace, "large", "poolmgr", "large", largeCode)
		own := testutil.Must(w.storageFrom(t, staticNamespace).Upload("static"))(t)
		testutil.Check(t, errors.Join(fromOther.CannotUse(own, unowned), fromOther.Lists()))
	})
	t.Run("AdministratorsCommands", func(t *testing.T) { w.archiveCommands(t, admin.URL, owner, other) })
	t.Run("ALaterPackageGivesNothingEvenAfterARestart", func(t *testing.T) {
		testutil.Check(t, errors.Join(w.createPackageOf(other, "taken", older), w.createPackageOf(other, "claimed", unowned)))
		w.awaitRestart(t, w.kill(t, "storagesvc"))
		patiently(t, "the storage service", func() error { return fromOwner.Reads(older, largeCode) })
		testutil.Check(t, fromOther.CannotUse(older, unowned))
	})
}

func (w *world) requireApart(t *testing.T, owner, other string) {
	fromOwner, fromOther := w.storageFrom(t, owner), w.storageFrom(t, other)
	private, others := testutil.Must(fromOwner.Upload("private"))(t), testutil.Must(fromOther.Upload("the other's"))(t)
	testutil.Check(t, fromOther.Lists(others))
	testutil.Check(t, fromOther.CannotUse(private, path.Base(private), path.Dir(private)+"/./"+path.Base(private), private+".nswatch-owners"))
	for _, method := range []string{http.MethodPut, http.MethodPost} {
		testutil.Check(t, unless(failure(fromOther.Send("storagesvc", method, archives.Path(private), []byte("replaced"))) != nil, "%s was admitted", method))
	}
	asOwner := fromOther
	asOwner.URL += "/tenants/" + owner
	testutil.Check(t, archives.Want(http.StatusForbidden, asOwner.Lists()))
	testutil.Check(t, fromOwner.Reads(private, "private"))

	testutil.Check(t, errors.Join(failure(fromOwner.Do(http.MethodDelete, private)), failure(fromOther.Do(http.MethodDelete, others))))
	left := testutil.Must(filepath.Glob(archive(path.Base(private)) + "*"))(t)
	testutil.Check(t, unless(len(left) == 0, "a deletion has left %q", left))
}

// serviceIn names the key of a tenant's fetcher or builder, which from v1.27 is for one namespace.
func serviceIn(service, namespace string) string {
	if given.minor < 27 {
		return service
	}
	return service + ":" + namespace
}

func (w *world) requireKeyConfined(t *testing.T, owner, other string) {
	master := w.keyOf(t, cluster.FissionNamespace)
	testutil.Check(t, w.createFunction(other, "mounting", "poolmgr", fromCode+", secrets: [{namespace: $NS, name: "+keySecret+"}]"))
	from := w.storageFrom(t, other)
	mounted := awaitServed(t, other+"/mounting").Mounted
	testutil.Check(t, unless(strings.Contains(mounted, from.Key) && !strings.Contains(mounted, master) && from.Key != w.keyOf(t, owner), "the function has no key of its own"))

	fetcher := "http://" + w.inside(t, owner, awaitServed(t, owner+"/hello").Pod).ip + ":8000"
	for _, door := range []struct{ service, url, path, key string }{
		{"executor", "http://executor.fission", "/v2/debugInfo", master},
		{"router-internal", w.role(t, "router").url(8889, ""), "/fission-function/" + owner + "/hello", master},
		{serviceIn("fetcher", owner), fetcher, "/version", w.keyOf(t, owner)},
	} {
		// From the node, as on a cluster that enforces no NetworkPolicy.
		try := func(key string) error {
			return failure(archives.Client{HTTP: client, URL: door.url, Key: key}.Send(door.service, http.MethodGet, door.path, nil))
		}
		if err := errors.Join(archives.Want(http.StatusUnauthorized, try(from.Key)), archives.Want(http.StatusUnauthorized, try("")), try(door.key)); err != nil {
			t.Errorf("the %s must admit only its own key: %v", door.service, err)
		}
	}
}

// rotateMaster changes Fission's Secret as its chart would, but restarts no role.
func (w *world) rotateMaster(t *testing.T, tenant, other string) {
	change := func(master string) {
		before := w.keyOf(t, tenant)
		pods := map[string]string{tenant: awaitServed(t, tenant+"/hello").Pod, other: awaitServed(t, other+"/hello").Pod}
		patch := marshal(t, map[string]any{"stringData": map[string]string{"secret": master}})
		testutil.Must(w.Client.CoreV1().Secrets(cluster.FissionNamespace).Patch(t.Context(), keySecret, types.MergePatchType, patch, metav1.PatchOptions{}))(t)
		for namespace, pod := range pods {
			patiently(t, "a pod with the new key", func() error {
				r := call(namespace + "/hello")
				return errors.Join(r.want(http.StatusOK), unless(r.Pod != pod, "%s still answers", pod))
			})
		}
		after := w.storageFrom(t, tenant)
		testutil.Check(t, unless(after.Key != before, "the key is the same"))
		after.Key = before
		testutil.Check(t, archives.Want(http.StatusUnauthorized, after.Lists()))
	}
	verify := undisturbed(t, tenant+"/hello")
	func() {
		defer change(w.keyOf(t, cluster.FissionNamespace))
		change("another master")
		w.requireRuns(t, tenant, "rotated", "poolmgr", "older", largeCode)
	}()
	verify()
}

func (w *world) archiveCommands(t *testing.T, forwarded, owner, other string) {
	file := filepath.Join(t.TempDir(), "large.txt")
	testutil.Check(t, os.WriteFile(file, []byte(largeCode), 0o644))
	const inFission = "FISSION_NAMESPACE=" + cluster.FissionNamespace
	asOwner := [][]string{{inFission, "FISSION_STORAGESVC_URL=" + forwarded + "/tenants/" + owner}}
	if w.keyOf(t, owner) != "" {
		// A customer's way: the command signs with the Secret that it finds there.
		asOwner = append(asOwner, []string{"FISSION_NAMESPACE=" + owner, "FISSION_STORAGESVC_URL=" + storageURL})
	}
	var id string
	for i, variables := range asOwner {
		name := fmt.Sprint("uploaded", i)
		testutil.Must(w.command(t, t.TempDir(), w.Kubeconfig, variables...)("package", "create", "--namespace", owner, "--name", name, "--env", "env", "--code", file))(t)
		id = w.archiveOf(t, owner, name)
		testutil.Check(t, errors.Join(w.storageFrom(t, owner).Reads(id, largeCode), w.storageFrom(t, other).CannotUse(id)))
	}

	fission := w.command(t, t.TempDir(), w.Kubeconfig, inFission)
	testutil.Must(fission("package", "create", "--namespace", owner, "--name", "plain", "--env", "env", "--code", file))(t)
	if given.minor < 27 || w.keyOf(t, owner) == "" {
		testutil.Must(w.Diagnose("unowned-archives", "plain"))(t)
		testutil.Check(t, w.Nswatch("reclaim", owner).Want(0, "Gave 1 archive"))
	}
	plain := w.archiveOf(t, owner, "plain")
	testutil.Check(t, errors.Join(w.storageFrom(t, owner).Reads(plain, largeCode), w.storageFrom(t, other).CannotUse(plain)))
	testutil.Must(fission("archive", "upload", "--name", file))(t)
	testutil.Must(fission("archive", "get-url", "--id", id))(t)
	testutil.Must(fission("archive", "download", "--id", id, "--output", file+".copy"))(t)
	testutil.Check(t, unless(string(testutil.Must(os.ReadFile(file+".copy"))(t)) == largeCode, "the download differs"))
	listed := testutil.Must(fission("archive", "list"))(t)
	testutil.Check(t, unless(strings.Contains(listed, id) && !strings.Contains(listed, "nswatch"), "the list is:\n%s", listed))
	testutil.Must(fission("archive", "delete", "--id", id))(t)
	testutil.Check(t, w.storageFrom(t, owner).CannotUse(id))
}
