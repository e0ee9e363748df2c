package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

// change is one file's. A nil content is a file that is not there.
type change struct {
	name          string
	before, after []byte
}

type changes []change

// changesTo compares a checkout with the files that are wanted. A nil content is a file to delete.
func changesTo(checkout fs.FS, wanted map[string][]byte) (all changes, _ error) {
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		before, err := fs.ReadFile(checkout, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if after := wanted[name]; !bytes.Equal(before, after) || (before == nil) != (after == nil) {
			all = append(all, change{name, before, after})
		}
	}
	return all, nil
}

func (c change) copied() bool { return strings.HasPrefix(c.name, moduleHome+"/") }

func (c change) upstream() bool {
	return !c.copied() && c.after != nil && !bytes.HasPrefix(c.after, []byte(generated))
}

func (all changes) names() string {
	var out strings.Builder
	for _, c := range all {
		out.WriteString(c.name + "\n")
	}
	return out.String()
}

func lines(content []byte) []string { return slices.Collect(strings.Lines(string(content))) }

// diff is a unified diff, after a comment for each file of our module.
func (all changes) diff() string {
	var comments, hunks strings.Builder
	for _, c := range all {
		from := "a/" + c.name
		switch {
		case c.after == nil:
			fmt.Fprintf(&comments, "# delete %s\n", c.name)
			continue
		case c.copied():
			fmt.Fprintf(&comments, "# copy %s\n", c.name)
			continue
		case c.before == nil:
			from = os.DevNull
		}
		// Writing to a strings.Builder cannot fail.
		_ = difflib.WriteUnifiedDiff(&hunks, difflib.UnifiedDiff{
			A: lines(c.before), B: lines(c.after), FromFile: from, ToFile: "b/" + c.name, Context: 3,
		})
	}
	return comments.String() + hunks.String()
}

func (all changes) summary(verb string) string {
	var files, added, removed int
	for _, c := range all {
		if !c.upstream() {
			continue
		}
		files++
		for _, op := range difflib.NewMatcherWithJunk(lines(c.before), lines(c.after), false, nil).GetOpCodes() {
			if op.Tag != 'e' {
				removed += op.I2 - op.I1
				added += op.J2 - op.J1
			}
		}
	}
	return fmt.Sprintf("Edited %d of Fission's files: %d lines added, %d removed. %s %d of nswatch's.\n",
		files, added, removed, verb, len(all)-files)
}

// write stages every file before it replaces any, so a full disk or a read-only
// folder leaves the checkout as it was.
func (all changes) write(checkout *os.Root) error {
	staged := func(c change) string { return c.name + ".nswatch-port.tmp" }
	for i, c := range all {
		if c.after == nil {
			continue
		}
		mode := fs.FileMode(0o644)
		if info, err := checkout.Stat(c.name); err == nil {
			mode = info.Mode().Perm()
		}
		err := checkout.MkdirAll(path.Dir(c.name), 0o755)
		if err == nil {
			err = checkout.WriteFile(staged(c), c.after, mode)
		}
		if err != nil {
			for _, c := range slices.Backward(all[:i+1]) {
				_ = checkout.Remove(staged(c))
				c.removeEmptyFolders(checkout)
			}
			return fmt.Errorf("changed nothing: %w", err)
		}
	}
	var failures []error
	for _, c := range all {
		if c.after == nil {
			failures = append(failures, checkout.Remove(c.name))
			c.removeEmptyFolders(checkout)
		} else {
			failures = append(failures, checkout.Rename(staged(c), c.name))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("the checkout is only partly changed; run the command again once this is mended: %w", err)
	}
	return nil
}

func (c change) removeEmptyFolders(checkout *os.Root) {
	// Remove fails, as it should, on a folder that holds anything.
	for dir := path.Dir(c.name); c.copied() && isDir(checkout, dir) && checkout.Remove(dir) == nil; {
		dir = path.Dir(dir)
	}
}

func isDir(checkout *os.Root, name string) bool {
	info, err := checkout.Lstat(name)
	return err == nil && info.IsDir()
}
