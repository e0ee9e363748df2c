package main

import (
	"bytes"
	"go/ast"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// staticLists are the resolver's ways to give the static namespaces.
var staticLists = []string{"FissionResourceNS", "FissionResourceNamespaces"}

// staticReaders may keep reading the static namespaces. The glue adds the
// tenants that need it to that map before the executor adopts and cleans up.
var staticReaders = []string{
	"init", "FissionNSWithOptions", "FunctionNamespaces",
	"AdoptExistingResources", "AdoptFunctions", "adoptPools", "adoptSpecializedPods",
	// The glue ignores the namespaces of the first, and the second is for Fission's own tenancy.
	"FissionCacheOptions", "SeedTenants",
}

// stockManagers are the packages whose manager serves no tenant.
var stockManagers = []string{"pkg/webhook", "pkg/tenant"}

// audit looks for seams that the tables lack, as a newer or patched Fission may
// have. Left as it is, a lookup would crash its role and a loop would skip tenants.
func audit(checkout fs.FS, edited map[string][]byte) (extra []place, _ error) {
	err := eachSource(checkout, edited, func(file *source) {
		for _, f := range file.functions() {
			if what := unknownSeam(f); what != "" {
				extra = append(extra, place{file.name, f.Name.Name, what})
			}
		}
	})
	return extra, err
}

// eachSource visits the files of the bundle that people wrote, but for tests.
func eachSource(checkout fs.FS, edited map[string][]byte, visit func(*source)) error {
	for _, root := range []string{"cmd/fission-bundle", "pkg"} {
		err := fs.WalkDir(checkout, root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case name == "pkg/generated" || name == "pkg/fission-cli" || entry.Name() == "testdata":
				return fs.SkipDir
			case entry.IsDir() || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
				return nil
			}
			file, err := parseLatest(checkout, edited, name)
			if err == nil && !bytes.HasPrefix(file.text, []byte("// Code generated")) {
				visit(file)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func unknownSeam(f function) string {
	if len(lookupsByNamespace(f.Body)) > countCalls(f.Body, "TenantKey") {
		return "a lookup of an informer or lister by namespace"
	}
	reads := slices.DeleteFunc(all[*ast.SelectorExpr](f.Body), func(e *ast.SelectorExpr) bool { return !slices.Contains(staticLists, e.Sel.Name) })
	if len(reads) > countCalls(f.Body, "followTenants", "FollowTenantObjects") && !slices.Contains(staticReaders, f.Name.Name) {
		return "a read of " + reads[0].Sel.Name
	}
	if slices.ContainsFunc(all[*ast.CallExpr](f.Body), func(call *ast.CallExpr) bool { return f.textOf(call.Fun) == "ctrl.NewManager" }) &&
		!slices.Contains(stockManagers, path.Dir(f.name)) {
		return "a manager whose cache does not follow tenants"
	}
	return ""
}

func countCalls(root ast.Node, names ...string) int {
	return len(slices.DeleteFunc(all[*ast.CallExpr](root), func(call *ast.CallExpr) bool { return !slices.Contains(names, lastName(call.Fun)) }))
}

// lookupsByNamespace returns the expressions m[key] that are not assigned to, for
// each map of listers or informers.
func lookupsByNamespace(root ast.Node) []*ast.IndexExpr {
	var written []ast.Expr
	for _, assignment := range all[*ast.AssignStmt](root) {
		written = append(written, assignment.Lhs...)
	}
	return slices.DeleteFunc(all[*ast.IndexExpr](root), func(index *ast.IndexExpr) bool {
		name := lastName(index.X)
		return !strings.HasSuffix(name, "Lister") && !strings.HasSuffix(name, "Informer") || slices.Contains(written, ast.Expr(index))
	})
}
