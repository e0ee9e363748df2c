package main

import (
	"go/ast"
	"go/token"
	"os"
	"strconv"

	"github.com/quasilyte/gogrep"
)

// pattern is Go code with holes, in gogrep's syntax. $name stands for one piece of
// code, the same each time, $_ for any piece, and $*_ for any number of them.
type pattern string

// holes maps each hole's name to the code that fills it.
type holes map[string]ast.Node

// matches returns the holes of each match under root, with those already known. The
// hole $at is the whole match, unless the pattern has one of that name.
func (p pattern) matches(root ast.Node, known holes) (found []holes) {
	compiled, _, err := gogrep.Compile(gogrep.CompileConfig{Fset: token.NewFileSet(), Src: string(p), Strict: true})
	if err != nil {
		panic("the table of seams has a bad pattern: " + err.Error())
	}
	state := gogrep.NewMatcherState()
	for name, node := range known {
		state.CapturePreset = append(state.CapturePreset, gogrep.CapturedNode{Name: name, Node: node})
	}
	for node := range ast.Preorder(root) {
		compiled.MatchNode(&state, node, func(match gogrep.MatchData) {
			filled := holes{"at": match.Node}
			for _, hole := range match.Capture {
				filled[hole.Name] = hole.Node
			}
			found = append(found, filled)
		})
	}
	return found
}

// fill returns the pattern's text with the code of its holes, if it knows them all.
func (p pattern) fill(file *source, filled holes) (text string, ok bool) {
	ok = true
	text = os.Expand(string(p), func(name string) string {
		if filled[name] == nil {
			ok = false
			return ""
		}
		return file.textOf(filled[name])
	})
	return text, ok
}

// signature fills $this with the receiver, and $p1, $p2 and so on with the
// parameters. A parameter of the type *fv1.Package is also $Package.
func (f function) signature() holes {
	filled, position := holes{}, 0
	if f.Recv != nil && len(f.Recv.List[0].Names) == 1 {
		filled["this"] = f.Recv.List[0].Names[0]
	}
	for _, field := range f.Type.Params.List {
		for _, name := range field.Names {
			position++
			filled["p"+strconv.Itoa(position)] = name
			if kind := lastName(field.Type); token.IsExported(kind) {
				filled[kind] = name
			}
		}
	}
	return filled
}
