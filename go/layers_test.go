package nswatch_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"nswatch/internal/testutil"
)

// A package may import only from the rows above its own. A name with a last slash stands for all
// that is below it. The bundle's rows come before native, since Fission's other programs have no cgo.
var rows = []string{
	"internal/fair",
	". internal/",
	"archives calls informers observe",
	"bundle customer",
	"bundle/cleanup bundle/connectors bundle/copies",
	"bundle/buildermgr bundle/executor bundle/router bundle/storage bundle/triggers",
	"bundle/roles",
	"native",
	"nswatchtest fission",
	"fission/internal/ bundle/internal/",
	"fission/ cmd/",
}

func rowOf(pkg string) int {
	return slices.IndexFunc(rows, func(row string) bool {
		return slices.ContainsFunc(strings.Fields(row), func(name string) bool {
			return name == pkg || strings.HasSuffix(name, "/") && strings.HasPrefix(pkg, name)
		})
	})
}

func TestImportsGoOneWay(t *testing.T) {
	testutil.Check(t, fs.WalkDir(os.DirFS("."), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		pkg := path.Dir(name)
		if rowOf(pkg) < 0 {
			t.Errorf("%s is in no row", pkg)
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		testutil.Check(t, err)
		for _, spec := range file.Imports {
			if imported, isOurs := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "nswatch/"); isOurs && rowOf(imported) >= rowOf(pkg) {
				t.Errorf("%s imports %s, which is not in a row above it", name, imported)
			}
		}
		return nil
	}))
}
