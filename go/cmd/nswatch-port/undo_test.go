package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nswatch/internal/testutil"
)

func requireOnly(t *testing.T, dir string, want tree) {
	t.Helper()
	got := read(t, dir)
	requireFiles(t, got, want)
	for name := range got {
		if _, wanted := want[name]; !wanted {
			t.Errorf("%s is left", name)
		}
	}
}

func TestUndoGivesBackTheStockTree(t *testing.T) {
	for name, start := range starts {
		eachRelease(t, name, func(t *testing.T, minor int) {
			stock, ported := fixtureOf(t, minor)
			dir := start(t, minor, stock, ported).write(t)
			portWith(t, module, 0, "--undo", dir)
			requireOnly(t, dir, stock)

			portWith(t, module, 0, dir)
			// It needs no copy of our module, and has nothing to add to its summary.
			if out := portWith(t, tree{"empty": ""}, 0, "--undo", dir); strings.Count(out, "\n") != 1 {
				t.Errorf("it printed:\n%s", out)
			}
			requireOnly(t, dir, stock)
			if _, err := os.Stat(filepath.Join(dir, "third_party")); err == nil {
				t.Error("an empty folder is left")
			}
			if out := portWith(t, module, 0, "--undo", dir); out != "Nothing to undo.\n" {
				t.Errorf("a second undo printed:\n%s", out)
			}
		})
	}
}

func TestUndoKeepsTheUsersOwnChanges(t *testing.T) {
	stock, _ := fixture(t)
	dir := stock.write(t)
	portWith(t, module, 0, dir)
	ported := read(t, dir)
	for _, files := range []tree{stock, ported} {
		files["third_party/mine/file"] = "mine"
		files.replace(executor, "2*period", "3*period")
		files[queues] += "\nfunc mine() { use(aLister[utils.TenantKey(aLister, name)]) }\n"
	}
	stock.replace(queues, "pkg/apis\"\n", "pkg/apis\"\n\t\"example.test/fission/pkg/utils\"\n")

	dir = ported.write(t)
	if out := portWith(t, module, 0, "--undo", dir); !strings.Contains(out, "once you port again:\n  "+queues+":") {
		t.Errorf("it does not name the user's call of the glue:\n%s", out)
	}
	requireOnly(t, dir, stock)
	portWith(t, module, 0, dir)
	requireOnly(t, dir, ported)
}

func TestUndoFindsItsLinesAnywhereInGoMod(t *testing.T) {
	const head, replace = "module example.test/fission\n", "replace nswatch => ./third_party/nswatch"
	for ported, want := range map[string]string{
		"\nrequire (\n\ta v1.0.0\n\tnswatch v0.0.0\n\tz v1.0.0\n)\n\n" + replace + "\n": "\nrequire (\n\ta v1.0.0\n\tz v1.0.0\n)\n",
		"\n" + replace + "\n\nrequire nswatch v0.0.0 // ours\n\nrequire z v1.0.0\n":     "\nrequire z v1.0.0\n",
		"require nswatch v0.0.0\n" + replace + "\nrequire z v1.0.0\n":                   "require z v1.0.0\n",
	} {
		files, _ := fixture(t)
		files["go.mod"] = head + ported
		dir := files.write(t)
		portWith(t, module, 0, "--undo", dir)
		requireFiles(t, read(t, dir), tree{"go.mod": head + want})
	}
}

func TestUndoWithCheckOrDryRunChangesNothing(t *testing.T) {
	stock, _ := fixture(t)
	dir := stock.write(t)
	portWith(t, module, 0, "--undo", "--check", dir)
	portWith(t, module, 0, dir)
	ported := read(t, dir)
	portWith(t, module, 1, "--undo", "--check", dir)
	diff := portWith(t, module, 0, "--undo", "--dry-run", dir)
	requireOnly(t, dir, ported)
	git(t, dir, diff, "apply")
	requireFiles(t, read(t, dir), stock)
}

func TestUndoSparesFilesThatThePortDidNotWrite(t *testing.T) {
	files, _ := fixture(t)
	files["pkg/utils/nswatch.go"] = "package utils\n"
	dir := files.write(t)
	portWith(t, module, 0, "--undo", dir)
	requireOnly(t, dir, files)

	files[moduleHome+"/notes"] = "mine"
	dir = files.write(t)
	portWith(t, module, 2, "--undo", dir)
	requireOnly(t, dir, files)
}

// This follows "Upgrading Fission" in docs/porting.md.
func TestAForkIsUpgradedThroughEveryReleaseWithNoConflict(t *testing.T) {
	dir := tree{"README": "upstream\n"}.write(t)
	commit := func(message string) {
		git(t, dir, "", "add", "--all")
		git(t, dir, "", "commit", "--message", message)
	}
	tag := func(minor int) string { return fmt.Sprintf("v1.%d.0", minor) }
	git(t, dir, "", "init")
	for _, release := range releases {
		stock, _ := fixtureOf(t, release.minor)
		git(t, dir, "", "rm", "-r", "--ignore-unmatch", "cmd", "pkg")
		stock.writeInto(t, dir)
		commit("release")
		git(t, dir, "", "tag", tag(release.minor))
	}

	git(t, dir, "", "switch", "--create", "fork", tag(releases[0].minor))
	portWith(t, module, 0, dir)
	commit("port")
	const mine = "\nfunc mine() {}\n"
	const changed = "pkg/kubewatcher/kubewatcher.go"
	tree{changed: read(t, dir)[changed] + mine}.writeInto(t, dir)
	commit("the user's own")
	for _, release := range releases[1:] {
		portWith(t, module, 0, "--undo", dir)
		commit("undo")
		git(t, dir, "", "merge", "--no-edit", tag(release.minor))
		portWith(t, module, 0, dir)
		commit("port")
	}

	stock, _ := fixtureOf(t, releases[len(releases)-1].minor)
	stock["README"], stock[changed] = "upstream\n", stock[changed]+mine
	fresh := stock.write(t)
	portWith(t, module, 0, fresh)
	testutil.Check(t, os.RemoveAll(filepath.Join(dir, ".git")))
	if !maps.Equal(read(t, dir), read(t, fresh)) {
		t.Error("the fork differs from a fresh port with the user's change")
	}
}
