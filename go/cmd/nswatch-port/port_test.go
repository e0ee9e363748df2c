package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/format"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

// tree maps a file's name to its content.
type tree map[string]string

var module = tree{
	"go.mod":                 "module nswatch\n\nrequire example.test/dependency v1.0.0\n",
	"go.sum":                 "sums",
	"doc.go":                 "package nswatch\n",
	"doc_test.go":            "package nswatch\n",
	"cmd/nswatch-port/a.go":  "package main\n",
	"native/libnswatch.a":    "!<arch>\n\x00",
	"native/testdata/a.json": "{}",
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixtureOf joins the trees in testdata, tree.txt first. A file that several of
// them name is their texts in a row. "-- NAME 23- --" is there from v1.23 on, and
// "-- NAME 22-23 --" in those releases.
func fixtureOf(t *testing.T, minor int) (stock, ported tree) {
	names, err := filepath.Glob("testdata/tree*.txt")
	must(t, err)
	stock, ported = tree{}, tree{}
	for _, name := range names {
		archive, err := txtar.ParseFile(name)
		must(t, err)
		for _, file := range archive.Files {
			name, span, _ := strings.Cut(file.Name, " ")
			var only part
			_, _ = fmt.Sscanf(span, "%d-%d", &only.from, &only.through)
			if !only.isFor(minor) {
				continue
			}
			for line := range strings.Lines(string(file.Data)) {
				if line[0] != '+' {
					stock[name] += strings.TrimPrefix(line, "-")
				}
				if line[0] != '-' {
					ported[name] += strings.TrimPrefix(line, "+")
				}
			}
		}
	}
	return stock, ported
}

func fixture(t *testing.T) (stock, ported tree) { return fixtureOf(t, releases[len(releases)-1].minor) }

func eachRelease(t *testing.T, name string, test func(t *testing.T, minor int)) {
	for _, release := range releases {
		t.Run(fmt.Sprintf("%s v1.%d", name, release.minor), func(t *testing.T) { test(t, release.minor) })
	}
}

func (files tree) write(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "a folder")
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func read(t *testing.T, dir string) tree {
	files := tree{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(filepath.Join(dir, name))
			files[name] = string(content)
		}
		return err
	}))
	return files
}

func (files tree) replace(name, old, new string) {
	if !strings.Contains(files[name], old) {
		panic(name + " lacks " + old)
	}
	files[name] = strings.ReplaceAll(files[name], old, new)
}

// portWith requires an exit status, and returns all that was printed.
func portWith(t *testing.T, module tree, status int, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	if got := run(append([]string{"--module", module.write(t)}, args...), &out, &out); got != status {
		t.Fatalf("exit status %d, want %d:\n%s", got, status, &out)
	}
	return out.String()
}

func requireFiles(t *testing.T, got, want tree) {
	t.Helper()
	for name := range want {
		if got[name] != want[name] {
			t.Errorf("%s is:\n%s\nwant:\n%s", name, got[name], want[name])
		}
	}
}

func TestPortEditsEverySeamAndIsIdempotent(t *testing.T) {
	variants := map[string]func(stock, ported tree){
		"as released": func(_, _ tree) {},
		"a loop over a ticker": func(stock, ported tree) {
			stock.replace(pool, "for {", "for range clock.C {")
			ported.replace(pool, "utils.PoolAlive(", "range utils.WhilePoolAlive(clock.C, ")
		},
		"CRLF": func(stock, ported tree) {
			for name := range stock {
				stock.replace(name, "\n", "\r\n")
				ported.replace(name, "\n", "\r\n")
			}
		},
		"ported by 0.1": func(stock, ported tree) {
			earlier, err := editSeams(os.DirFS(stock.write(t)), tenantSeams, "example.test/fission")
			must(t, err)
			laterSeams := regexp.MustCompile(`.*(Lock\w*Trigger|routeTableInUse).*\n`)
			for name, text := range earlier {
				stock[name] = laterSeams.ReplaceAllString(string(text), "")
			}
			stock["go.mod"] = ported["go.mod"]
		},
		"half ported": func(stock, ported tree) { stock[poolPods], stock["go.mod"] = ported[poolPods], ported["go.mod"] },
	}
	for name, vary := range variants {
		eachRelease(t, name, func(t *testing.T, minor int) {
			stock, ported := fixtureOf(t, minor)
			vary(stock, ported)
			dir := stock.write(t)
			portWith(t, module, 0, dir)
			once := read(t, dir)
			requireFiles(t, once, ported)
			requireFiles(t, once, tree{moduleHome + "/doc.go": module["doc.go"], moduleHome + "/" + archive: module[archive], moduleHome + "/go.mod": copiedGoMod})
			if extra := len(once) - len(ported); extra != len(partsFor(minor).glue)+3 {
				t.Errorf("%d new files, want the glue and three of the module's", extra)
			}
			if glue := once["pkg/utils/nswatch.go"]; !strings.Contains(glue, `"example.test/fission/pkg/error"`) {
				t.Errorf("the glue does not import the checkout's module:\n%s", glue)
			}

			if out := portWith(t, module, 0, dir); out != "Already up to date.\n" || !maps.Equal(read(t, dir), once) {
				t.Errorf("a second run changed something: %s", out)
			}
		})
	}
}

// The fixture has on one line what a release has on two, in each of two functions.
func TestPortChangesFewOfFissionsLines(t *testing.T) {
	stock, ported := fixture(t)
	edited := maps.Clone(stock)
	maps.DeleteFunc(edited, func(name, text string) bool { return text == ported[name] })
	var files, added, removed int
	_, err := fmt.Sscanf(portWith(t, module, 0, stock.write(t)), "Edited %d of Fission's files: %d lines added, %d removed", &files, &added, &removed)
	must(t, err)
	if files != len(edited) || removed == 0 || (added+2)+(removed+2) > 92 {
		t.Errorf("%d files, %d lines added and %d removed", files, added, removed)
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

	apply := exec.Command("git", "apply")
	apply.Dir, apply.Stdin = dir, strings.NewReader(diff)
	apply.Env = append(os.Environ(), "GIT_CEILING_DIRECTORIES="+filepath.Dir(dir))
	if out, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("git apply: %v\n%s\n%s", err, out, diff)
	}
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
			must(t, err)
			for _, f := range file.functions() {
				if f.isNamed(s.function) {
					stock[s.file] = string(file.apply([]edit{file.replace(f.Body, "{}")}))
				}
			}
			requireRefusal(t, stock, module, s.file, s.function, s.what)
		}
	}
}

func TestUnrecognisedTreesAreLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		change func(tree)
		want   string
	}{
		"the fork":           {func(f tree) { f["pkg/utils/namespace_manager.go"] = "package utils\n" }, "docs/migration.md"},
		"no go.mod":          {func(f tree) { delete(f, "go.mod") }, "root of a Fission checkout"},
		"a missing file":     {func(f tree) { delete(f, helpers) }, helpers},
		"a renamed function": {func(f tree) { f.replace(poolPods, "processRS", "renamed") }, "function processRS"},
		"a syntax error":     {func(f tree) { f[pool] += "func {" }, pool},
		"one lookup more":    {func(f tree) { f.replace(poolmgr, "use(m.aLister", "use(m.bLister[x], m.aLister") }, "in IsValid"},
		"a new lookup":       {func(f tree) { f["pkg/new/a.go"] = "package a\nfunc find() { use(aLister[name]) }\n" }, "pkg/new/a.go: find"},
		"a new loop":         {func(f tree) { f["pkg/new/a.go"] = "package a\nfunc walk() { use(r.FissionResourceNS) }\n" }, "pkg/new/a.go: walk"},
		"the glue's name":    {func(f tree) { f["pkg/utils/nswatch.go"] = "package utils\n" }, "move it away"},
		"the copy's folder":  {func(f tree) { f[moduleHome+"/notes"] = "mine" }, "move it away"},
		"another replace":    {func(f tree) { f["go.mod"] += "replace nswatch => ../elsewhere\n" }, "../elsewhere"},
	} {
		t.Run(name, func(t *testing.T) {
			stock, _ := fixture(t)
			c.change(stock)
			requireRefusal(t, stock, module, "changed nothing", c.want)
		})
	}
}

func TestModuleWithoutItsArchiveIsRefused(t *testing.T) {
	stock, _ := fixture(t)
	requireRefusal(t, stock, tree{"go.mod": module["go.mod"]}, "make build")
}

func TestFailedWriteLeavesNoTrace(t *testing.T) {
	stock, _ := fixture(t)
	stock[helpers+".nswatch-port.tmp/in the way"] = "mine"
	requireRefusal(t, stock, module, "changed nothing")
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	stock, _ := fixture(t)
	dir, outside := stock.write(t), t.TempDir()
	must(t, os.Symlink(outside, filepath.Join(dir, "third_party")))
	portWith(t, module, 2, dir)
	if len(read(t, outside)) > 0 || !maps.Equal(read(t, dir), stock) {
		t.Error("something was written")
	}
}

func TestUsage(t *testing.T) {
	for _, args := range [][]string{{}, {""}, {"a", "b"}, {"--what", "a"}, {"--check", "--dry-run", "a"}, {"no/such/folder"}} {
		portWith(t, module, 2, args...)
	}
	if out := portWith(t, module, 0, "--help"); !strings.Contains(out, "--module DIR") {
		t.Error(out)
	}
}

// The glue compiles only inside Fission. This much can be checked without it.
func TestGlueIsFormattedAndMatchesBothSides(t *testing.T) {
	declared := func(name string, text []byte) (names []string) {
		file, err := parse(name, text)
		must(t, err)
		for _, f := range file.functions() {
			names = append(names, f.Name.Name)
		}
		for _, spec := range all[*ast.TypeSpec](file.tree) {
			names = append(names, spec.Name.Name)
		}
		for _, spec := range all[*ast.ValueSpec](file.tree) {
			names = append(names, spec.Names[0].Name)
		}
		return names
	}
	requireDeclared := func(pattern, text string, names []string) {
		uses := regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
		if len(uses) == 0 {
			t.Errorf("nothing matches %s", pattern)
		}
		for _, use := range uses {
			if !strings.Contains(" Resolver "+strings.Join(names, " ")+" ", " "+use[1]+" ") {
				t.Errorf("%s is used but not declared", use[0])
			}
		}
	}

	var glueText, portedText string
	var inGlue, inBundle []string
	templates, err := fs.Glob(glue, "glue/*.in")
	must(t, err)
	for _, template := range templates {
		text, err := glue.ReadFile(template)
		must(t, err)
		if formatted, err := format.Source(text); err != nil || !bytes.Equal(formatted, text) {
			t.Errorf("%s is not formatted: %v", template, err)
		}
		glueText, inGlue = glueText+string(text), append(inGlue, declared(template, text)...)
	}
	for name, text := range read(t, "../../bundle") {
		inBundle = append(inBundle, declared(name, []byte(text))...)
	}
	_, ported := fixture(t)
	for _, text := range ported {
		portedText += text
	}
	requireDeclared(`(?:bundle|tenancy)\.([A-Z]\w+)`, glueText, inBundle)
	requireDeclared(`utils\.([A-Z]\w+)`, portedText, inGlue)
	requireDeclared(`\b(followTenant\w*|startTenancy|staticNamespaces)\(`, portedText, inGlue)
}
