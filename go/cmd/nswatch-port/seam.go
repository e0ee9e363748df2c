package main

import (
	"bytes"
	"go/ast"
	"slices"
	"strings"

	"golang.org/x/tools/go/ast/astutil"
)

// seam is a place where Fission meets namespaces, and the edit that it needs.
// The tables in seams*.go list them. This file makes each edit, and undoes it.
type seam struct {
	file, function string
	// what names the seam for a user, if it is missed.
	what string
	rule
}

// rule has one of replace, before, after, first and while. Each is code to write,
// in which the holes of find and given are filled, and those of the signature.
type rule struct {
	// find matches the stock code. A hole $at narrows the edit to that part.
	find pattern
	// given matches other code of the function, whose holes the rule needs.
	given pattern
	// suffix is how the code in a hole must end.
	suffix map[string]string
	// uses is a name that the new code takes from the file, which must have it.
	uses string
	// times is how often the function has the seam, if not once.
	times int

	// replace takes the place of $at. It keeps $at, or else every hole of find.
	replace pattern
	// before and after are a line beside the statement that holds $at.
	before, after pattern
	// first is the function's first line.
	first pattern
	// while is the condition for an endless loop.
	while pattern
}

func (r rule) count() int { return max(r.times, 1) }

// line is the line that the rule adds, if it adds one.
func (r rule) line() pattern { return r.before + r.after + r.first }

func (r rule) code() pattern { return r.line() + r.replace + r.while }

// port returns the file with the seam edited, or nil if it does not recognise the seam.
func (s seam) port(file *source) *source {
	f, ok := file.functionNamed(s.function)
	if !ok {
		return nil
	}
	switch len(s.undoing(f)) {
	case s.count():
		return file
	case 0:
	default:
		return nil
	}
	edits := s.porting(f)
	if len(edits) != s.count() {
		return nil
	}
	ported, err := file.apply(edits...)
	if err != nil {
		return nil
	}
	// An edit that loses anything, such as a comment, could not be undone.
	if stock, err := s.undo(ported); err != nil || !bytes.Equal(stock.text, file.text) {
		return nil
	}
	return ported
}

// undo returns the file without whatever it has of the seam's edits.
func (s seam) undo(file *source) (*source, error) {
	f, ok := file.functionNamed(s.function)
	if !ok {
		return file, nil
	}
	return file.apply(s.undoing(f)...)
}

func (r rule) porting(f function) (edits []edit) {
	if r.uses != "" && !f.mentions(r.uses) || len(f.Body.List) == 0 {
		return nil
	}
	for _, match := range r.stockMatches(f) {
		code, ok := r.code().fill(f.source, match)
		if !ok {
			return nil
		}
		switch at := match["at"]; {
		case r.replace != "":
			edits = append(edits, f.replace(at.Pos(), at.End(), code))
		case r.before != "":
			edits = append(edits, f.lineBefore(f.statementOf(at), code))
		case r.after != "":
			edits = append(edits, f.lineAfter(f.statementOf(at), code))
		case r.first != "":
			// Above any comment of the first statement.
			edits = append(edits, f.replace(f.Body.Lbrace+1, f.Body.Lbrace+1, f.newLine(f.Body.List[0])+code))
		default:
			body := at.(*ast.ForStmt).Body.Pos()
			edits = append(edits, f.replace(body, body, code+" "))
		}
	}
	return edits
}

func (r rule) stockMatches(f function) []holes {
	known := f.signature()
	if r.given != "" {
		given := r.given.matches(f.Body, known)
		if len(given) == 0 {
			return nil
		}
		known = given[0]
		delete(known, "at")
	}
	if r.find == "" {
		return []holes{known}
	}
	return slices.DeleteFunc(r.find.matches(f.Body, known), func(match holes) bool {
		for hole, suffix := range r.suffix {
			if !strings.HasSuffix(f.textOf(match[hole]), suffix) {
				return true
			}
		}
		return false
	})
}

func (f function) statementOf(node ast.Node) ast.Node {
	path, _ := astutil.PathEnclosingInterval(f.tree, node.Pos(), node.End())
	for i, parent := range path[1:] {
		switch parent.(type) {
		case *ast.BlockStmt, *ast.CaseClause, *ast.CommClause:
			return path[i]
		}
	}
	return node
}

// undoing has an edit for each place that the rule has been applied to.
func (r rule) undoing(f function) (edits []edit) {
	// In a match, $at would be the stock code that the new code has kept, and hide the whole.
	written := pattern(strings.ReplaceAll(string(r.code()), "$at", "$kept"))
	if r.while != "" {
		written = "for " + written + " { $*_ }"
	}
	for _, match := range written.matches(f.Body, f.signature()) {
		switch at, kept := match["at"], match["kept"]; {
		case r.line() != "":
			edits = append(edits, f.removeLine(at))
		case r.while != "":
			loop := at.(*ast.ForStmt)
			edits = append(edits, f.replace(loop.Cond.Pos(), loop.Body.Pos(), ""))
		case kept == nil:
			stock, _ := r.find.fill(f.source, match) // port has checked that no hole is lost.
			edits = append(edits, f.replace(at.Pos(), at.End(), stock))
		case strings.Contains(string(r.find), "$at") || len(r.find.matches(kept, nil)) > 0:
			edits = append(edits, f.replace(at.Pos(), at.End(), f.textOf(kept)))
		}
	}
	return edits
}
