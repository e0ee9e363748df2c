package main

import (
	"errors"
	"fmt"
	"go/ast"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// undoChanges returns the difference between a checkout and its stock form. It
// needs no record of the port, so it serves whichever release of nswatch made that.
func undoChanges(checkout fs.FS) (_ changes, note string, _ error) {
	mod, err := readGoMod(checkout)
	if err != nil {
		return nil, "", err
	}
	wanted := map[string][]byte{"go.mod": mod.stock()}
	for _, seam := range slices.Backward(partsFor(releaseOf(checkout)).seams) {
		if err := undoSeam(checkout, seam, mod.module, wanted); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, "", err
		}
	}
	if _, err := stockReleaseConfig(checkout, wanted); err != nil {
		return nil, "", err
	}
	glueFiles, err := generatedGlue(checkout)
	if err != nil {
		return nil, "", err
	}
	if note, err = remainingUses(checkout, wanted, glueFiles); err != nil {
		return nil, "", err
	}
	for _, file := range glueFiles {
		wanted[file.name] = nil
	}
	if err := removeModule(checkout, wanted); err != nil {
		return nil, "", err
	}
	all, err := changesTo(checkout, wanted)
	return all, note, err
}

func undoSeam(checkout fs.FS, seam seam, fission string, wanted map[string][]byte) error {
	ported, err := parseLatest(checkout, wanted, seam.file)
	if err != nil {
		return err
	}
	stock, err := seam.undo(ported)
	if err != nil {
		return err
	}
	for _, imported := range gluePackages {
		name := path.Base(imported)
		if added := stock.importOf(fission + imported); added != nil && ported.usesPackage(name) && !stock.usesPackage(name) {
			if stock, err = stock.apply(stock.removeLine(added)); err != nil {
				return err
			}
		}
	}
	wanted[seam.file] = stock.text
	return nil
}

// remainingUses names the calls of the glue that no seam accounts for, such as the user's own.
func remainingUses(checkout fs.FS, edited map[string][]byte, glueFiles []*source) (string, error) {
	var uses strings.Builder
	err := eachSource(checkout, edited, func(file *source) {
		for _, call := range all[*ast.CallExpr](file.tree) {
			if slices.ContainsFunc(glueFiles, func(glue *source) bool { return declares(glue, file, call.Fun) }) {
				fmt.Fprintf(&uses, "  %s: %s\n", file.files.Position(call.Pos()), file.textOf(call.Fun))
			}
		}
	})
	if uses.Len() == 0 {
		return "", err
	}
	return "These calls of nswatch stay, and compile only once you port again:\n" + uses.String(), err
}

// declares reports whether a function that user calls is one of glue's.
func declares(glue, user *source, called ast.Expr) bool {
	name := user.textOf(called)
	if path.Dir(glue.name) != path.Dir(user.name) {
		qualifier := glue.tree.Name.Name + "."
		if !strings.HasPrefix(name, qualifier) {
			return false
		}
		name = strings.TrimPrefix(name, qualifier)
	}
	return slices.ContainsFunc(glue.functions(), func(f function) bool { return f.Recv == nil && f.Name.Name == name })
}
