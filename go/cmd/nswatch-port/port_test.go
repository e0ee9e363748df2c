package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nswatch/internal/testutil"
)

func TestPortEditsEverySeamAndIsIdempotent(t *testing.T) {
	for name, start := range starts {
		eachRelease(t, name, func(t *testing.T, minor int) {
			stock, ported := fixtureOf(t, minor)
			dir := start(t, minor, stock, ported).write(t)
			portWith(t, module, 0, dir)
			once := read(t, dir)
			requireFiles(t, once, ported)
			requireFiles(t, once, tree{moduleHome + "/doc.go": module["doc.go"], moduleHome + "/" + archive: module[archive], moduleHome + "/go.mod": copiedGoMod})
			if extra := len(once) - len(ported); extra != len(partsFor(minor).glue)+3 {
				t.Errorf("%d new files, want the glue and three of the module's", extra)
			}
			if glue := once["pkg/utils/nswatch_executor.go"]; !strings.Contains(glue, `"example.test/fission/pkg/error"`) {
				t.Errorf("the glue does not import the checkout's module:\n%s", glue)
			}

			if out := portWith(t, module, 0, dir); out != "Already up to date.\n" || !maps.Equal(read(t, dir), once) {
				t.Errorf("a second run changed something: %s", out)
			}
		})
	}
}

func TestPortCountsWhatItChangesOfFission(t *testing.T) {
	stock, _ := fixture(t)
	dir := stock.write(t)
	git(t, dir, "", "init")
	git(t, dir, "", "add", "--all")
	printed := portWith(t, module, 0, dir)
	var files, added, removed int
	_, err := fmt.Sscanf(git(t, dir, "", "diff", "--shortstat"), " %d files changed, %d insertions(+), %d deletions(-)", &files, &added, &removed)
	testutil.Check(t, err)
	if want := fmt.Sprintf("Edited %d of Fission's files: %d lines added, %d removed.", files, added, removed); !strings.HasPrefix(printed, want) {
		t.Errorf("it printed %q, and git says %q", printed, want)
	}
}

func TestCheckAndDryRunChangeNothing(t *testing.T) {
	stock, ported := fixture(t)
	dir := stock.write(t)
	if out := portWith(t, module, 1, dir, "--check"); !strings.Contains(out, poolPods+"\n") {
		t.Errorf("--check does not list %s:\n%s", poolPods, out)
	}
	diff := portWith(t, module, 0, "--dry-run", dir)
	if !maps.Equal(read(t, dir), stock) {
		t.Fatal("the checkout has changed")
	}

	git(t, dir, diff, "apply")
	requireFiles(t, read(t, dir), ported)
	portWith(t, module, 0, dir)
	portWith(t, module, 0, "--check", dir)
}

func TestNewerModuleReplacesTheCopy(t *testing.T) {
	stock, _ := fixture(t)
	dir := stock.write(t)
	portWith(t, module, 0, dir)
	newer := maps.Clone(module)
	delete(newer, "doc.go")
	newer[archive] = "newer"
	portWith(t, newer, 1, "--check", dir)
	portWith(t, newer, 0, dir)
	if files := read(t, dir); files[moduleHome+"/"+archive] != "newer" || files[moduleHome+"/doc.go"] != "" {
		t.Errorf("the copy is stale: %q", read(t, filepath.Join(dir, moduleHome)))
	}
}

func requireRefusal(t *testing.T, files, module tree, want ...string) {
	t.Helper()
	dir := files.write(t)
	out := portWith(t, module, 2, dir)
	for _, text := range want {
		if !strings.Contains(out, text) {
			t.Errorf("the message lacks %q:\n%s", text, out)
		}
	}
	if !maps.Equal(read(t, dir), files) {
		t.Error("the checkout has changed")
	}
}

func TestEachMissedSeamIsNamed(t *testing.T) {
	for _, p := range parts {
		for _, s := range p.seams {
			stock, _ := fixtureOf(t, max(p.from, releases[0].minor))
			file, err := parse(s.file, []byte(stock[s.file]))
			testutil.Check(t, err)
			f, _ := file.functionNamed(s.function)
			file, err = file.apply(file.replace(f.Body.Pos(), f.Body.End(), "{}"))
			testutil.Check(t, err)
			stock[s.file] = string(file.text)
			requireRefusal(t, stock, module, s.file, s.function, s.what)
		}
	}
}

func TestUnrecognisedTreesAreLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		change func(tree)
		want   string
	}{
		"the fork":                     {func(f tree) { f["pkg/utils/namespace_manager.go"] = "package utils\n" }, "docs/migration.md"},
		"no go.mod":                    {func(f tree) { delete(f, "go.mod") }, "root of a Fission checkout"},
		"a missing file":               {func(f tree) { delete(f, helpers) }, helpers},
		"a renamed function":           {func(f tree) { f.replace(poolPods, "processRS", "renamed") }, "in processRS"},
		"a syntax error":               {func(f tree) { f[pool] += "func {" }, pool},
		"one lookup more":              {func(f tree) { f.replace(poolmgr, "use(m.aLister", "use(m.bLister[x], m.aLister") }, "in IsValid"},
		"an edit that loses a comment": {func(f tree) { f.replace(executor, "GetFuncSvc(c,", "GetFuncSvc(c /* mine */,") }, "the call of GetFuncSvc"},
		"a new lookup":                 {func(f tree) { f["pkg/new/a.go"] = "package a\nfunc find() { use(aLister[name]) }\n" }, "pkg/new/a.go: in find"},
		"a new loop":                   {func(f tree) { f["pkg/new/a.go"] = "package a\nfunc walk() { use(r.FissionResourceNS) }\n" }, "pkg/new/a.go: in walk"},
		"a new manager":                {func(f tree) { f["pkg/new/a.go"] = "package a\nfunc run() { use(ctrl.NewManager(c, o)) }\n" }, "pkg/new/a.go: in run"},
		"the glue's name":              {func(f tree) { f["pkg/utils/nswatch.go"] = "package utils\n" }, "move it away"},
		"the copy's folder":            {func(f tree) { f[moduleHome+"/notes"] = "mine" }, "move it away"},
		"another replace":              {func(f tree) { f["go.mod"] += "replace nswatch => ../elsewhere\n" }, "../elsewhere"},
	} {
		t.Run(name, func(t *testing.T) {
			stock, _ := fixture(t)
			c.change(stock)
			requireRefusal(t, stock, module, "changed nothing", c.want)
		})
	}
}

func TestUnknownReleaseGetsAShortMessage(t *testing.T) {
	stock, _ := fixture(t)
	for _, name := range []string{poolPods, routes, queues} {
		delete(stock, name)
	}
	stock["pkg/new/a.go"] = "package a\nfunc walk() { use(r.FissionResourceNS) }\n"
	dir := stock.write(t)
	all, missed := partsFor(24).seams, map[string]int{}
	for _, s := range all {
		if _, exists := stock[s.file]; !exists {
			missed[s.file]++
		}
	}
	lost := missed[poolPods] + missed[routes] + missed[queues]
	want := regexp.MustCompile(fmt.Sprintf(`^nswatch-port: changed nothing: this is not Fission v1.22 to v1.27 as released.
Found %d of the %d seams of v1.24, in builder, buildermgr, [a-z, -]+, storagesvc, [a-z, ]+.
Missed %d, in executor, mqtrigger, router.
Has no seam for 1 more, in new.
Next: `, len(all)-lost, len(all), lost))
	if out := portWith(t, module, 2, dir); !want.MatchString(out) || strings.Count(out, "\n") > 6 {
		t.Errorf("the message is:\n%s", out)
	}

	listing := portWith(t, module, 0, "--seams", dir)
	for start, want := range map[string]int{"found  ": len(all) - lost, "missed " + queues + ": in ": missed[queues], "extra  pkg/new/a.go: in walk": 1} {
		if got := strings.Count(listing, start); got != want {
			t.Errorf("%d lines have %q, want %d:\n%s", got, start, want, listing)
		}
	}
}

func TestModuleWithoutItsArchiveIsRefused(t *testing.T) {
	stock, _ := fixture(t)
	requireRefusal(t, stock, tree{"go.mod": module["go.mod"]}, "make build")
}

func TestAReleasesArchivesAndLicencesAreCopied(t *testing.T) {
	stock, _ := fixture(t)
	dir := stock.write(t)
	if out := portWith(t, module, 0, dir); !strings.Contains(out, onePlatformOnly) {
		t.Error(out)
	}
	release := tree{"go.mod": module["go.mod"], "LICENSES.txt": "terms", "native/libnswatch-amd64-musl.a": "a", "native/libnswatch-arm64-glibc.a": "b"}
	if out := portWith(t, release, 0, dir); strings.Contains(out, onePlatformOnly) {
		t.Error(out)
	}
	release["go.mod"] = copiedGoMod
	if copied := read(t, filepath.Join(dir, moduleHome)); !maps.Equal(copied, release) {
		t.Errorf("the copy is %q", copied)
	}
}

func TestFailedWriteLeavesNoTrace(t *testing.T) {
	stock, _ := fixture(t)
	stock[helpers+".nswatch-port.tmp/in the way"] = "mine"
	requireRefusal(t, stock, module, "changed nothing")
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	stock, _ := fixture(t)
	dir, outside := stock.write(t), t.TempDir()
	testutil.Check(t, os.Symlink(outside, filepath.Join(dir, "third_party")))
	portWith(t, module, 2, dir)
	if len(read(t, outside)) > 0 || !maps.Equal(read(t, dir), stock) {
		t.Error("something was written")
	}
}

func TestUsage(t *testing.T) {
	for _, args := range [][]string{{}, {""}, {"a", "b"}, {"--what", "a"}, {"--check", "--dry-run", "a"}, {"--seams", "--undo", "."}, {"no/such/folder"}} {
		portWith(t, module, 2, args...)
	}
	if out := portWith(t, module, 0, "--help"); !strings.Contains(out, "--module DIR") {
		t.Error(out)
	}
}
