package cluster_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"nswatch"
	storage "nswatch-tests/internal/archives"
	"nswatch-tests/internal/testutil"
	"nswatch/archives"
)

func ownerIn(t *testing.T, namespace string) string {
	return namespace + "/" + string(testutil.Must(plane.Client.CoreV1().Namespaces().Get(t.Context(), namespace, metav1.GetOptions{}))(t).UID)
}

// storeIn puts an archive into a folder past the guard, with a record unless that is empty.
func storeIn(t *testing.T, store *storage.StandIn, folder, record string) (id string) {
	name := folder + string(uuid.NewUUID())
	testutil.Check(t, store.Put(name, []byte("code")))
	if record != "" {
		testutil.Check(t, store.Put(archives.RecordOf(name), []byte(record)))
	}
	return storage.IDPrefix + name
}

func TestThePrunerKeepsWhatItsOwnerNamesOrCouldBeRestoredWith(t *testing.T) {
	useChart(t, defaultValues)
	owner, other, former, leaver := newTenant(t), newTenant(t), newNamespace(t, "former"), newTenant(t)
	store := &storage.StandIn{}
	testutil.Check(t, store.Put("migrated.nswatch-owners", []byte("isolate pinned")))
	service, end := startStorage(t, store, "")
	of := func(namespace string) string { return storeIn(t, store, "", ownerIn(t, namespace)) }
	ids := map[string]string{
		"named": of(owner), "unnamed": of(owner), "named by another": of(owner), "named by a static": of(owner), "in a bucket": of(owner),
		"a former tenant's": of(former), "a static's": storeIn(t, store, "", ""), "nobody's": storeIn(t, store, "", ""),
		"the leaver's": of(leaver), "uploaded for the leaver": storeIn(t, store, "", ""),
		"in another folder": "/store-backup/" + string(uuid.NewUUID()), "no archive": storage.IDPrefix + "notes.txt",
	}
	for i, pair := range [][2]string{{owner, "named"}, {other, "named by another"}, {"default", "named by a static"},
		{former, "a former tenant's"}, {"default", "a static's"}, {leaver, "the leaver's"}} {
		nameInPackage(t, pair[0], fmt.Sprint("p", i), ids[pair[1]])
	}
	createPackageAt(t, other, "garbled", "%zz")
	createPackageAt(t, owner, "direct", "https://bucket.s3.example.com"+ids["in a bucket"])
	createPackageAt(t, leaver, "direct", "https://bucket.s3.example.com"+ids["uploaded for the leaver"])
	prunes := func(keep time.Duration, want ...string) {
		t.Helper()
		var got []string
		testutil.Check(t, service.Prune(t.Context(), slices.Collect(maps.Values(ids)), keep, func(id string) error {
			maps.DeleteFunc(ids, func(what, stored string) bool {
				if stored == id {
					got = append(got, what)
				}
				return stored == id
			})
			return nil
		}))
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("it pruned %q, want %q", got, want)
		}
	}
	prunes(time.Hour, "named by another", "nobody's", "unnamed")

	nameInPackage(t, other, "late", ids["a static's"])
	dropPackages(t, "default")
	testutil.Check(t, plane.Terminate(t.Context(), leaver))
	dropPackages(t, leaver)
	prunes(time.Hour, "a static's", "named by a static")
	found := time.Now()

	// Neither a restart nor a namesake makes the time start anew.
	testutil.Check(t, plane.DeleteNamespace(t.Context(), leaver))
	createNamespace(t, leaver, nil)
	nameInPackage(t, leaver, "namesake", ids["the leaver's"])
	end()
	service, _ = startStorage(t, store, "")
	prunes(time.Hour)
	prunes(time.Since(found), "the leaver's", "uploaded for the leaver")
}

func TestARestoredTenantHealsAndOnlyAnAdministratorGivesItItsArchives(t *testing.T) {
	useChart(t, defaultValues)
	putKey(t, fissionNS, "master", "")
	executor := startKeyRole(t, nswatch.RoleExecutor, true, nswatch.FeatureKeys)
	tenant, other := provisionedTenant(t, executor), provisionedTenant(t, executor)
	oldKey, store := awaitKey(t, tenant, ""), &storage.StandIn{}

	// Release 0.2 has left archives in the tenant's folder with no UID.
	testutil.Check(t, store.Put("migrated.nswatch-owners", []byte("isolate")))
	folder := "_tenant_/" + tenant + "/"
	stocks, byName, unnamed, unowned := storeIn(t, store, folder, ""), storeIn(t, store, folder, tenant+"/"), storeIn(t, store, folder, ""), storeIn(t, store, "", "")
	for i, id := range []string{stocks, byName, unowned} {
		nameInPackage(t, tenant, fmt.Sprint("p", i), id)
	}
	nameInPackage(t, other, "p", unowned)
	service, _ := startStorage(t, store, "master")
	with := func(key string) storage.Client { return storage.From("10.0.0.1", service, key) }
	private, others := upload(t, with(oldKey), "private"), upload(t, with(awaitKey(t, other, "")), "the other's")
	testutil.Check(t, errors.Join(with(oldKey).Lists(stocks, byName, private), with(oldKey).CannotUse(unnamed, unowned)))

	secrets, bindings := plane.Client.CoreV1().Secrets(tenant), plane.Client.RbacV1().RoleBindings(tenant)
	secret := testutil.Must(secrets.Get(t.Context(), keySecret, metav1.GetOptions{}))(t)
	binding := testutil.Must(bindings.Get(t.Context(), "nswatch-executor", metav1.GetOptions{}))(t)
	testutil.Check(t, errors.Join(plane.Terminate(t.Context(), tenant), secrets.Delete(t.Context(), keySecret, metav1.DeleteOptions{}), plane.DeleteNamespace(t.Context(), tenant)))
	createNamespace(t, tenant, nil)
	secret.ResourceVersion, binding.ResourceVersion = "", ""
	testutil.Eventually(t, func() error { return errOf(secrets.Create(t.Context(), secret, metav1.CreateOptions{})) })
	testutil.Check(t, errors.Join(errOf(bindings.Create(t.Context(), binding, metav1.CreateOptions{})), plane.Label(t.Context(), tenant)))
	nameInPackage(t, tenant, "private", private)
	nameInPackage(t, tenant, "others", others)
	restored := with(awaitKey(t, tenant, oldKey))
	testutil.Eventually(t, func() error {
		if record, err := executor.Record(tenant); err != nil || !record.IsActive() || tenant+"/"+record.UID != ownerIn(t, tenant) {
			return fmt.Errorf("the executor has %+v (%v)", record, err)
		}
		return restored.Lists()
	})
	testutil.Check(t, errors.Join(restored.CannotUse(stocks, byName, private), storage.Want(http.StatusUnauthorized, with(oldKey).Lists())))

	ask := func(client storage.Client, method string) (count int, _ error) {
		answer, err := client.Send("storagesvc", method, "/v1/archive?stranded="+tenant, nil)
		return strings.Count(answer, `"archive"`), err
	}
	for _, method := range []string{http.MethodGet, http.MethodPatch} {
		testutil.Check(t, storage.Want(http.StatusForbidden, errOf(ask(restored, method))))
		if count, err := ask(with("master"), method); count != 3 {
			t.Errorf("%s found %d archives (%v), want 3", method, count, err)
		}
	}
	testutil.Check(t, errors.Join(restored.Lists(stocks, byName, private), restored.Reads(private, "private"), restored.CannotUse(others, unnamed, unowned)))
	if count, err := ask(with("master"), http.MethodGet); count != 0 || err != nil {
		t.Errorf("%d archives are still stranded (%v)", count, err)
	}
}
