package main

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strconv"
	"strings"
)

// source is a parsed file. Edits are found in its syntax tree and made in its
// text, so every other byte stays as it is.
type source struct {
	name  string
	text  []byte
	files *token.FileSet
	tree  *ast.File
}

type edit struct {
	from, to int
	text     string
}

func parse(name string, text []byte) (*source, error) {
	files := token.NewFileSet()
	tree, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
	return &source{name, text, files, tree}, err
}

func lineEnding(text []byte) string {
	if bytes.Contains(text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

func (s *source) offset(at token.Pos) int { return s.files.Position(at).Offset }

func (s *source) textOf(node ast.Node) string {
	return string(s.text[s.offset(node.Pos()):s.offset(node.End())])
}

func (s *source) mentions(name string) bool {
	return slices.ContainsFunc(all[*ast.Ident](s.tree), func(found *ast.Ident) bool { return found.Name == name })
}

func (s *source) replace(from, to token.Pos, text string) edit {
	return edit{s.offset(from), s.offset(to), text}
}

func (s *source) lineStart(node ast.Node) int {
	return bytes.LastIndexByte(s.text[:s.offset(node.Pos())], '\n') + 1
}

// newLine is a line break, and the indentation of the line that node starts on.
func (s *source) newLine(node ast.Node) string {
	line := s.text[s.lineStart(node):]
	return lineEnding(s.text) + string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

func (s *source) lineBefore(node ast.Node, line string) edit {
	return s.replace(node.Pos(), node.Pos(), line+s.newLine(node))
}

func (s *source) lineAfter(node ast.Node, line string) edit {
	return s.replace(node.End(), node.End(), s.newLine(node)+line)
}

// removeLine undoes lineBefore and lineAfter. It spares whatever else is on the line.
func (s *source) removeLine(node ast.Node) edit {
	before := bytes.TrimSuffix(s.text[:s.offset(node.Pos())], []byte(s.newLine(node)))
	return edit{len(before), s.offset(node.End()), ""}
}

func (s *source) importOf(path string) *ast.ImportSpec {
	for _, spec := range s.tree.Imports {
		if spec.Path.Value == strconv.Quote(path) && spec.Name == nil {
			return spec
		}
	}
	return nil
}

// usesPackage reports whether any name is qualified by that of a package.
func (s *source) usesPackage(name string) bool {
	return slices.ContainsFunc(all[*ast.SelectorExpr](s.tree), func(e *ast.SelectorExpr) bool { return s.textOf(e.X) == name })
}

// addImport keeps the imports sorted, by going among those of the same module if there are any.
func (s *source) addImport(module, path string) (*source, error) {
	quoted, imports := strconv.Quote(module+path), s.tree.Imports
	if s.importOf(module+path) != nil {
		return s, nil
	}
	if len(imports) == 0 || !s.tree.Decls[0].(*ast.GenDecl).Lparen.IsValid() {
		return nil, fmt.Errorf("%s has no import block to add %s to", s.name, quoted)
	}
	previous := imports[len(imports)-1]
	for _, spec := range imports {
		if !strings.HasPrefix(spec.Path.Value, `"`+module+"/") {
			continue
		}
		if previous = spec; spec.Path.Value > quoted {
			return s.apply(s.lineBefore(spec, quoted))
		}
	}
	return s.apply(s.lineAfter(previous, quoted))
}

// apply takes edits that do not overlap.
func (s *source) apply(edits ...edit) (*source, error) {
	if len(edits) == 0 {
		return s, nil
	}
	text := slices.Clone(s.text)
	for _, e := range slices.SortedFunc(slices.Values(edits), func(a, b edit) int { return b.from - a.from }) {
		text = slices.Replace(text, e.from, e.to, []byte(e.text)...)
	}
	return parse(s.name, text)
}

// function is a function or method of a source.
type function struct {
	*source
	*ast.FuncDecl
}

func (s *source) functions() []function {
	var found []function
	for _, declaration := range s.tree.Decls {
		if f, ok := declaration.(*ast.FuncDecl); ok && f.Body != nil {
			found = append(found, function{s, f})
		}
	}
	return found
}

// functionNamed also takes Type.Method. Of several with one name, a bare name means the one that is no method.
func (s *source) functionNamed(name string) (_ function, isOnlyOne bool) {
	named := slices.DeleteFunc(s.functions(), func(f function) bool {
		return name != f.Name.Name && (f.Recv == nil || name != lastName(f.Recv.List[0].Type)+"."+f.Name.Name)
	})
	if len(named) > 1 {
		named = slices.DeleteFunc(named, func(f function) bool { return f.Recv != nil })
	}
	if len(named) != 1 {
		return function{}, false
	}
	return named[0], true
}

// all returns the nodes of one type under root, in source order.
func all[N ast.Node](root ast.Node) []N {
	var found []N
	for node := range ast.Preorder(root) {
		if match, ok := node.(N); ok {
			found = append(found, match)
		}
	}
	return found
}

// lastName is "c" for a.b.c and *a.c, and "" for what is not a name.
func lastName(expression ast.Expr) string {
	switch e := expression.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	case *ast.StarExpr:
		return lastName(e.X)
	}
	return ""
}
