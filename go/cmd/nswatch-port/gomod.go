package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/mod/modfile"
)

// goMod is the checkout's go.mod. It is edited as text, so that the rest of it stays as it is.
type goMod struct {
	text []byte
	// module is the path that it declares.
	module string
	// require and replace are the lines that name nswatch, if it has them.
	require, replace *modfile.Line
}

func readGoMod(checkout fs.FS) (*goMod, error) {
	text, err := fs.ReadFile(checkout, "go.mod")
	if err != nil {
		return nil, fmt.Errorf("%w: name the root of a Fission checkout", err)
	}
	file, err := modfile.Parse("go.mod", text, nil)
	if err != nil {
		return nil, err
	}
	if file.Module == nil {
		return nil, errors.New("go.mod names no module")
	}
	m := &goMod{text: text, module: file.Module.Mod.Path}
	for _, r := range file.Require {
		if r.Mod.Path == moduleName {
			m.require = r.Syntax
		}
	}
	for _, r := range file.Replace {
		if r.Old.Path != moduleName {
			continue
		}
		if m.replace = r.Syntax; path.Clean(r.New.Path) != moduleHome {
			return nil, fmt.Errorf("go.mod replaces %s with %q: remove that line", moduleName, r.New.Path)
		}
	}
	return m, nil
}

func (m *goMod) ported() []byte {
	text, eol := slices.Clone(m.text), lineEnding(m.text)
	if m.require == nil {
		text = append(text, eol+"require "+moduleName+" v0.0.0"+eol...)
	}
	if m.replace == nil {
		text = append(text, eol+"replace "+moduleName+" => ./"+moduleHome+eol...)
	}
	return text
}

// stock also finds the lines where `go mod tidy` or a merge has moved them.
func (m *goMod) stock() []byte {
	ours := slices.DeleteFunc([]*modfile.Line{m.require, m.replace}, func(line *modfile.Line) bool { return line == nil })
	slices.SortFunc(ours, func(a, b *modfile.Line) int { return b.Start.Byte - a.Start.Byte })
	text, eol := m.text, []byte(lineEnding(m.text))
	for _, line := range ours {
		before := text[:bytes.LastIndexByte(text[:line.Start.Byte], '\n')+1]
		_, after, _ := bytes.Cut(text[line.End.Byte:], []byte("\n"))
		// A line that stands alone came with the line break before it.
		if !line.InBlock && (len(after) == 0 || bytes.HasPrefix(after, eol)) {
			before = bytes.TrimSuffix(before, eol)
		}
		text = slices.Concat(before, after)
	}
	return text
}
