package router

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"reflect"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// Fission compiles every template for each table, and matches them in turn, so these bound what one can cost the others.
const (
	longestTemplate = 4096
	largestPattern  = 4096
	mostMethods     = 64
)

// spec has the fields of an HTTPTrigger's that can harm the router.
type spec struct {
	Host, RelativeURL, Prefix, Method string
	Methods                           []string
	FunctionRef                       struct {
		Type, Name      string
		FunctionWeights map[string]int64
	}
	CorsConfig *struct {
		AllowOrigins     []string
		AllowCredentials bool
	}
	CreateIngress bool
	RouteConfig   *struct{}
}

func specOf(trigger any) (s spec, encoded json.RawMessage, err error) {
	if encoded, err = json.Marshal(reflect.ValueOf(trigger).Elem().FieldByName("Spec").Interface()); err == nil {
		err = json.Unmarshal(encoded, &s)
	}
	return s, encoded, err
}

// functions is nil for a reference of an unknown type.
func (s spec) functions() []string {
	switch s.FunctionRef.Type {
	case "name":
		return []string{s.FunctionRef.Name}
	case "function-weights":
		return slices.Sorted(maps.Keys(s.FunctionRef.FunctionWeights))
	}
	return nil
}

func (s spec) asksForIngress() bool { return s.CreateIngress || s.RouteConfig != nil }

// hidesHome reports whether Fission would take it for the answer to GET / on every host, and so leave out its own.
func (s spec) hidesHome() bool {
	methods := slices.DeleteFunc(append([]string{s.Method}, s.Methods...), func(method string) bool { return method == "" })
	return s.Host != "" && s.Prefix == "" && s.RelativeURL == "/" && slices.Equal(slices.Compact(methods), []string{http.MethodGet})
}

// checkSize comes before anything that compiles a pattern.
func (s spec) checkSize() error {
	if len(s.Methods) > mostMethods {
		return fmt.Errorf("it has more than %d methods", mostMethods)
	}
	for _, template := range []string{s.Host, cmp.Or(s.Prefix, s.RelativeURL)} {
		if len(template) > longestTemplate {
			return fmt.Errorf("its host or path is longer than %d bytes", longestTemplate)
		}
		// The router pastes the variables together, so one that is malformed may still be compiled.
		variables, _ := variablesOf(template)
		var pasted strings.Builder
		for _, v := range variables {
			fmt.Fprintf(&pasted, "(%s)", v.pattern)
		}
		if tree, err := syntax.Parse(pasted.String(), syntax.Perl); err == nil && sizeOf(tree) > largestPattern {
			return errors.New("its patterns are too large: repeat less, or check the value in the function")
		}
	}
	return nil
}

// sizeOf is about the number of steps in a compiled pattern.
func sizeOf(tree *syntax.Regexp) int {
	size := 1 + len(tree.Rune)/8
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, part := range tree.Sub {
		size += sizeOf(part)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return min(size, largestPattern+1)
}

// check finds what would make the router of a release panic, or take calls that the route does not name.
func (s spec) check(release int) error {
	if cors := s.CorsConfig; cors != nil && cors.AllowCredentials && slices.Contains(cors.AllowOrigins, "*") {
		return errors.New("its corsConfig allows credentials from every origin")
	}
	return cmp.Or(s.checkWeights(), checkTemplate("host", s.Host, release), checkTemplate("path", cmp.Or(s.Prefix, s.RelativeURL), release))
}

func (s spec) checkWeights() error {
	if s.FunctionRef.Type != "function-weights" {
		return nil
	}
	var sum int64
	for _, weight := range s.FunctionRef.FunctionWeights {
		if weight < 0 || weight >= math.MaxInt-sum {
			return errors.New("its functionweights are negative, or too large to add up")
		}
		sum += weight
	}
	if len(s.FunctionRef.FunctionWeights) == 0 {
		return errors.New("it has no functionweights")
	}
	return nil
}

type variable struct{ name, pattern string }

func variablesOf(template string) (variables []variable, isBalanced bool) {
	depth, start := 0, 0
	for at, character := range template {
		switch {
		case character == '{':
			if depth++; depth == 1 {
				start = at + 1
			}
		case character == '}' && depth > 0:
			if depth--; depth == 0 {
				name, pattern, hasPattern := strings.Cut(template[start:at], ":")
				if !hasPattern {
					pattern = "[^/]+"
				}
				variables = append(variables, variable{name, pattern})
			}
		}
	}
	return variables, depth == 0
}

var plainName = regexp.MustCompile(`^\w+$`)

func checkTemplate(field, template string, release int) error {
	variables, isBalanced := variablesOf(template)
	if !isBalanced {
		return fmt.Errorf("its %s has a { with no }", field)
	}
	// From v1.27 Fission has a matcher of its own, which allows groups, and pastes the name in too.
	hasOwnMatcher := release >= 27
	for _, v := range variables {
		if v.name == "" || hasOwnMatcher && !plainName.MatchString(v.name) {
			return fmt.Errorf("its %s has a variable with the name %q", field, v.name)
		}
		// Only a pattern that is whole both alone and in a group stays in its own.
		tree, err := syntax.Parse(v.pattern, syntax.Perl)
		if err == nil {
			_, err = syntax.Parse("(?:"+v.pattern+")", syntax.Perl)
		}
		if err != nil {
			return fmt.Errorf("the variable %q of its %s is no whole pattern: %w", v.name, field, err)
		}
		if tree.MaxCap() > 0 && !hasOwnMatcher {
			return fmt.Errorf("the variable %q of its %s has a capturing group: write (?:...) for (...)", v.name, field)
		}
	}
	return nil
}
