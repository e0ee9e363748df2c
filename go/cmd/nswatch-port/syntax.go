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
	return &source{text, files, tree}, err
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

func (s *source) replace(node ast.Node, format string, args ...any) edit {
	return edit{s.offset(node.Pos()), s.offset(node.End()), fmt.Sprintf(format, args...)}
}

func (s *source) insertAt(at token.Pos, format string, args ...any) edit {
	return edit{s.offset(at), s.offset(at), fmt.Sprintf(format, args...)}
}

// newLine is a line break, and the indentation of the line that node starts on.
func (s *source) newLine(node ast.Node) string {
	line := s.text[bytes.LastIndexByte(s.text[:s.offset(node.Pos())], '\n')+1:]
	return lineEnding(s.text) + string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

func (s *source) lineBefore(node ast.Node, format string, args ...any) edit {
	return s.insertAt(node.Pos(), "%s%s", fmt.Sprintf(format, args...), s.newLine(node))
}

func (s *source) lineAfter(node ast.Node, format string, args ...any) edit {
	return s.insertAt(node.End(), "%s%s", s.newLine(node), fmt.Sprintf(format, args...))
}

// addImport keeps the imports sorted, by going among those of the same module if there are any.
func (s *source) addImport(module, path string) ([]edit, error) {
	quoted, imports := strconv.Quote(module+path), s.tree.Imports
	if slices.ContainsFunc(imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == quoted && spec.Name == nil }) {
		return nil, nil
	}
	if len(imports) == 0 || !s.tree.Decls[0].(*ast.GenDecl).Lparen.IsValid() {
		return nil, fmt.Errorf("no import block to add %s to", quoted)
	}
	previous := imports[len(imports)-1]
	for _, spec := range imports {
		if !strings.HasPrefix(spec.Path.Value, `"`+module+"/") {
			continue
		}
		if previous = spec; spec.Path.Value > quoted {
			return []edit{s.lineBefore(spec, "%s", quoted)}, nil
		}
	}
	return []edit{s.lineAfter(previous, "%s", quoted)}, nil
}

func (s *source) apply(edits []edit) []byte {
	text := slices.Clone(s.text)
	for _, e := range slices.SortedFunc(slices.Values(edits), func(a, b edit) int { return b.from - a.from }) {
		text = slices.Replace(text, e.from, e.to, []byte(e.text)...)
	}
	return text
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

func (f function) receiver() string {
	if f.Recv == nil || len(f.Recv.List) == 0 || len(f.Recv.List[0].Names) == 0 {
		return ""
	}
	return f.Recv.List[0].Names[0].Name
}

// isNamed also takes Type.Method, for a file that has two functions of one name.
func (f function) isNamed(name string) bool {
	if owner, method, isMethod := strings.Cut(name, "."); isMethod {
		return f.Recv != nil && f.Name.Name == method && strings.TrimPrefix(f.textOf(f.Recv.List[0].Type), "*") == owner
	}
	return f.Name.Name == name
}

func (f function) parameters() []string {
	var names []string
	for _, field := range f.Type.Params.List {
		for _, name := range field.Names {
			names = append(names, name.Name)
		}
	}
	return names
}

// result returns the function's closing return, and the variable that it returns first.
func (f function) result() (*ast.ReturnStmt, string) {
	if statements := f.Body.List; len(statements) > 0 {
		if last, ok := statements[len(statements)-1].(*ast.ReturnStmt); ok && len(last.Results) > 0 {
			if variable, ok := last.Results[0].(*ast.Ident); ok {
				return last, variable.Name
			}
		}
	}
	return nil, ""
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

// lastName is "c" for a.b.c, and "" for what is not a name.
func lastName(expression ast.Expr) string {
	switch e := expression.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}

func callsTo(root ast.Node, name string) []*ast.CallExpr {
	return slices.DeleteFunc(all[*ast.CallExpr](root), func(call *ast.CallExpr) bool { return lastName(call.Fun) != name })
}

// readsOf returns the expressions m[key] that are not assigned to, for each map
// whose name matches.
func readsOf(root ast.Node, matches func(name string) bool) []*ast.IndexExpr {
	var written []ast.Expr
	for _, assignment := range all[*ast.AssignStmt](root) {
		written = append(written, assignment.Lhs...)
	}
	return slices.DeleteFunc(all[*ast.IndexExpr](root), func(index *ast.IndexExpr) bool {
		return !matches(lastName(index.X)) || slices.Contains(written, ast.Expr(index))
	})
}
