package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nswatch/internal/testutil"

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

// treeOf joins the archives in testdata that match a pattern, and leaves out the lines that start with
// one of some marks. A file that several of them name is their texts in a row. "-- NAME 23- --" is there
// from v1.23 on, and "-- NAME 22-23 --" in those releases.
func treeOf(t *testing.T, pattern string, minor int, without string) tree {
	names, err := filepath.Glob(filepath.Join("testdata", pattern))
	testutil.Check(t, err)
	files := tree{}
	for _, name := range names {
		archive, err := txtar.ParseFile(name)
		testutil.Check(t, err)
		for _, file := range archive.Files {
			name, span, _ := strings.Cut(file.Name, " ")
			var only part
			_, _ = fmt.Sscanf(span, "%d-%d", &only.from, &only.through)
			for line := range strings.Lines(string(file.Data)) {
				if only.isFor(minor) && !strings.Contains(without, line[:1]) {
					files[name] += strings.TrimLeft(line[:1], "+-<>") + line[1:]
				}
			}
		}
	}
	return files
}

func fixtureOf(t *testing.T, minor int) (stock, ported tree) {
	return treeOf(t, "tree*.txt", minor, "+>"), treeOf(t, "tree*.txt", minor, "-<")
}

// fixture is of the last release that nswatch 0.1 ported.
func fixture(t *testing.T) (stock, ported tree) { return fixtureOf(t, 24) }

func eachRelease(t *testing.T, name string, test func(t *testing.T, minor int)) {
	for _, release := range releases {
		t.Run(fmt.Sprintf("%s v1.%d", name, release.minor), func(t *testing.T) { test(t, release.minor) })
	}
}

func (files tree) write(t *testing.T) string {
	return files.writeInto(t, filepath.Join(t.TempDir(), "a folder"))
}

func (files tree) writeInto(t *testing.T, dir string) string {
	for name, content := range files {
		testutil.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testutil.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func read(t *testing.T, dir string) tree {
	files := tree{}
	testutil.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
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

// starts turn a stock tree into another that a user may have, and amend its ported form to match.
var starts = map[string]func(t *testing.T, minor int, stock, ported tree) (start tree){
	"as released": func(_ *testing.T, _ int, stock, _ tree) tree { return stock },
	"CRLF": func(_ *testing.T, _ int, stock, ported tree) tree {
		for name := range stock {
			stock.replace(name, "\n", "\r\n")
			ported.replace(name, "\n", "\r\n")
		}
		return stock
	},
	"no last line break": func(_ *testing.T, _ int, stock, ported tree) tree {
		stock["go.mod"] = strings.TrimSuffix(stock["go.mod"], "\n")
		ported.replace("go.mod", "\n\nrequire", "\nrequire")
		return stock
	},
	"a comment beside a seam": func(_ *testing.T, _ int, stock, ported tree) tree {
		stock.replace(helpers, "= made\n\t}", "= made\n\t} // mine")
		ported.replace(helpers, "api, why)", "api, why) // mine")
		return stock
	},
	"ported by 0.2": func(t *testing.T, minor int, _, _ tree) tree {
		start := treeOf(t, "tree*.txt", minor, "->")
		for _, name := range strings.Fields("archives calls incremental informers keys namespace_keys reconcilers resolver served shared") {
			start["pkg/utils/nswatch_"+name+".go"] = generated + "\npackage utils\n"
		}
		start["pkg/router/nswatch_ingresses.go"], start[moduleHome+"/go.mod"] = generated+"\npackage router\n", copiedGoMod
		return start
	},
	// It had these files, but not the later lines in them.
	"ported by 0.1": func(t *testing.T, minor int, stock, _ tree) tree {
		start, ported := maps.Clone(stock), treeOf(t, "tree*.txt", minor, "->")
		later := regexp.MustCompile(`.*(Lock\w*Trigger|routeTableInUse|WithLocal).*\n`)
		for _, name := range []string{"go.mod", "cmd/fission-bundle/main.go", helpers, executor, poolmgr, poolPods, newdeploy, containers, queues} {
			if text, exists := ported[name]; exists {
				start[name] = later.ReplaceAllString(text, "")
			}
		}
		start["pkg/utils/nswatch.go"] = generated + "\npackage utils\n"
		start[moduleHome+"/go.mod"], start[moduleHome+"/old/file.go"] = copiedGoMod, "package old\n"
		return start
	},
}

// git returns what the command printed.
func git(t *testing.T, dir, input string, args ...string) string {
	t.Helper()
	command := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.test"}, args...)...)
	command.Dir, command.Stdin = dir, strings.NewReader(input)
	command.Env = append(os.Environ(), "GIT_CEILING_DIRECTORIES="+filepath.Dir(dir), "GIT_CONFIG_GLOBAL="+os.DevNull)
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("git %q: %v\n%s\n%s", args, err, out, input)
	}
	return string(out)
}
