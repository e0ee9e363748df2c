//go:build cgo

package main

import (
	"bytes"
	"fmt"
	"go/format"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"nswatch/internal/testutil"
)

// layOutGlue returns a module with the glue of every release, each beside our declarations of
// what it uses. It has the examples' dependencies, controller-runtime among them.
func layOutGlue(t *testing.T) (dir, ours string) {
	ours, err := filepath.Abs("../..")
	testutil.Check(t, err)
	// Go's cache of results knows only of the files that the test itself has looked at.
	testutil.Check(t, filepath.WalkDir(ours, func(_ string, _ fs.DirEntry, err error) error { return err }))
	files := tree{}
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(ours, "../examples", name))
		testutil.Check(t, err)
		files[name] = string(text)
	}
	files.replace("go.mod", "=> ../go", "=> "+strconv.Quote(ours))
	for _, release := range releases {
		folder := fmt.Sprint("release", release.minor)
		fission := "nswatch-examples/" + folder
		declared := treeOf(t, "declarations*.txt", release.minor, "")
		glue, err := glueFor(release.minor, fission)
		testutil.Check(t, err)
		for name, text := range glue {
			// Linters skip what is generated.
			_, declared[name], _ = strings.Cut(string(text), "\n")
		}
		imports := strings.NewReplacer(`"FISSION/`, `"`+fission+"/",
			`"github.com/graymeta/`, `"`+fission+"/github.com/graymeta/", `"sigs.k8s.io/gateway-api/`, `"`+fission+"/sigs.k8s.io/gateway-api/")
		for name, text := range declared {
			files[path.Join(folder, name)] = imports.Replace(text)
			// With a file of assembly, a function needs no body.
			files[path.Join(folder, path.Dir(name), "bodies.s")] = ""
		}
	}
	dir = files.writeInto(t, t.TempDir())
	// This adds what our packages need and the examples do not.
	if out, err := runIn(t, dir, "go", "list", "-mod=mod", "./..."); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	return dir, ours
}

func runIn(t *testing.T, dir string, command ...string) (string, error) {
	process := exec.CommandContext(t.Context(), command[0], command[1:]...)
	process.Dir = dir
	out, err := process.CombinedOutput()
	return string(out), err
}

func TestGlueCompilesForEveryRelease(t *testing.T) {
	dir, ours := layOutGlue(t)
	// -export compiles and does not link. -race reuses the dependencies that the tests compiled.
	if out, err := runIn(t, dir, "go", "list", "-export", "-race", "./..."); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}

	// Nothing of ours calls this method, so only the glue shows its loss.
	file := filepath.Join(ours, "bundle/router/router.go")
	text, err := os.ReadFile(file)
	testutil.Check(t, err)
	renamed := tree{"router.txt": string(text)}
	renamed.replace("router.txt", ") UntilDrained(", ") Renamed(")
	renamed["overlay.json"] = fmt.Sprintf(`{"Replace": {%q: "router.txt"}}`, file)
	out, err := runIn(t, renamed.writeInto(t, dir), "go", "list", "-export", "-race", "-overlay", "overlay.json", "./...")
	if err == nil || strings.Count(out, "UntilDrained undefined") < len(releases) {
		t.Errorf("a rename in our packages does not break every release's glue: %v\n%s", err, out)
	}
}

func TestGluePassesTheLinter(t *testing.T) {
	if os.Getenv("NSWATCH_LINT") == "" {
		t.Skip("make lint runs this, since it needs golangci-lint")
	}
	dir, ours := layOutGlue(t)
	if out, err := runIn(t, dir, filepath.Join(ours, "../tools/lint-go"), "."); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestGlueIsFormattedAndDeclaresWhatTheSeamsCall(t *testing.T) {
	eachRelease(t, "of", func(t *testing.T, minor int) {
		glue, err := glueFor(minor, "FISSION")
		testutil.Check(t, err)
		declared := map[string]bool{}
		for name, text := range glue {
			if formatted, err := format.Source(text); err != nil || !bytes.Equal(formatted, text) {
				t.Errorf("%s is not formatted: %v", name, err)
			}
			file, err := parse(name, text)
			testutil.Check(t, err)
			for _, f := range file.functions() {
				declared[file.tree.Name.Name+"."+f.Name.Name] = true
			}
		}
		for _, s := range partsFor(minor).seams {
			for _, call := range regexp.MustCompile(`\b(utils|crmanager)\.\w+`).FindAllString(string(s.code()), -1) {
				if !declared[call] && !strings.Contains(string(s.find), call) {
					t.Errorf("the seam in %s calls %s, which the glue lacks", s.function, call)
				}
			}
		}
	})
}
