package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"io/fs"
	"slices"
	"strings"
)

// staticReaders may keep reading the static namespaces. The glue adds the
// tenants that need it to that map before the executor adopts and cleans up.
var staticReaders = []string{"init", "FissionNSWithOptions", "AdoptExistingResources"}

// audit looks for seams that the table lacks, as a newer or patched Fission may
// have. Left as it is, a lookup would crash its role and a loop would skip tenants.
func audit(checkout fs.FS, edited map[string][]byte) error {
	var unknown []error
	visit := func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "pkg/generated" || name == "pkg/fission-cli" || entry.Name() == "testdata":
			return fs.SkipDir
		case entry.IsDir() || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, isEdited := edited[name]
		if !isEdited {
			if text, err = fs.ReadFile(checkout, name); err != nil || bytes.HasPrefix(text, []byte("// Code generated")) {
				return err
			}
		}
		file, err := parse(name, text)
		if err != nil {
			return err
		}
		for _, f := range file.functions() {
			if problem := unknownSeam(f); problem != "" {
				unknown = append(unknown, fmt.Errorf("%s: %s %s", name, f.Name.Name, problem))
			}
		}
		return nil
	}
	for _, root := range []string{"cmd/fission-bundle", "pkg"} {
		if err := fs.WalkDir(checkout, root, visit); err != nil {
			return err
		}
	}
	if err := errors.Join(unknown...); err != nil {
		return fmt.Errorf("this tree has seams that Fission v1.22 to v1.24 do not; docs/porting.md of nswatch says how to edit them:\n%w", err)
	}
	return nil
}

func unknownSeam(f function) string {
	if len(readsOf(f.Body, isPerNamespace)) > len(callsTo(f.Body, "TenantKey")) {
		return "looks up an informer or lister by namespace"
	}
	reads := slices.DeleteFunc(all[*ast.SelectorExpr](f.Body), func(e *ast.SelectorExpr) bool { return e.Sel.Name != staticMap })
	collapsed := len(callsTo(f.Body, "followTenants")) + len(callsTo(f.Body, "FollowTenantObjects"))
	if len(reads) > collapsed && !slices.Contains(staticReaders, f.Name.Name) {
		return "reads " + staticMap
	}
	return ""
}
