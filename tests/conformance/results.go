//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

const passed, failed, skipped = "pass", "fail", "skip"

type result struct {
	outcome string
	// said is the test's last message, which for a skipped one is its reason.
	said string
	runs int
}

func (r result) String() string {
	if r.outcome == passed && r.runs > 1 {
		return "pass on the second try"
	}
	return cmp.Or(r.outcome, "not run")
}

// results has subtests too, by their full names.
type results map[string]result

// event is a line of test2json.
type event struct{ Action, Test, Output string }

var message = regexp.MustCompile(`^\s+\w+\.go:\d+: (.+)`)

// readResults takes the output of test2json.
func readResults(path string) (_ results, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	all := results{}
	for decoder := json.NewDecoder(file); ; {
		var event event
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		r := all[event.Test]
		switch event.Action {
		case "run":
			r.outcome = failed // Until it ends.
			r.runs++
		case passed, failed, skipped:
			r.outcome = event.Action
		}
		if said := message.FindStringSubmatch(event.Output); said != nil {
			r.said = said[1]
		}
		if event.Test != "" {
			all[event.Test] = r
		}
	}
}

func isSubtest(name string) bool { return strings.Contains(name, "/") }

func (r results) count(outcomes ...string) (n int) {
	for name, one := range r {
		if !isSubtest(name) && slices.Contains(outcomes, one.outcome) {
			n++
		}
	}
	return n
}

func (r results) failedOnce() (names []string) {
	for name, one := range r {
		if !isSubtest(name) && one.outcome == failed && one.runs == 1 {
			names = append(names, name)
		}
	}
	return names
}

// table shows a subtest only where the sides differ.
func table(onStock, onPort results) string {
	both := maps.Clone(onPort)
	maps.Copy(both, onStock)
	var out strings.Builder
	out.WriteString("| Test | Stock | Port | Why it is skipped |\n|---|---|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(both)) {
		s, p, why := onStock[name], onPort[name], ""
		if isSubtest(name) && s.outcome == p.outcome {
			continue
		}
		if p.outcome == skipped {
			why = strings.ReplaceAll(p.said, "|", `\|`)
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s |\n", name, s, p, why)
	}
	for _, outcome := range []string{passed, failed, skipped} {
		fmt.Fprintf(&out, "| **Total: %s** | %d | %d | |\n", outcome, onStock.count(outcome), onPort.count(outcome))
	}
	return out.String()
}

func judge(onStock, onPort results) error {
	var problems []error
	if passes, all := onStock.count(passed), onStock.count(passed, failed, skipped); passes == 0 || 2*passes < all {
		problems = append(problems, fmt.Errorf("only %d of %d tests pass on stock Fission, which is too few to judge by: add the images that the others need", passes, all))
	}
	for _, name := range slices.Sorted(maps.Keys(onStock)) {
		if onStock[name].outcome == passed && onPort[name].outcome != passed {
			problems = append(problems, fmt.Errorf("%s passes on stock Fission, but not on the port", name))
		}
	}
	return errors.Join(problems...)
}
