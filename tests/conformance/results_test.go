//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// logged takes words such as "A:pass". A test with no outcome never ends.
func logged(t *testing.T, tests string) results {
	var log strings.Builder
	for test := range strings.FieldsSeq(tests) {
		name, outcome, _ := strings.Cut(test, ":")
		fmt.Fprintf(&log, `{"Action":"run","Test":%[1]q} {"Action":"output","Test":%[1]q,"Output":"    a_test.go:1: no image\n"}`, name)
		fmt.Fprintf(&log, `{"Action":%q,"Test":%q} {"Action":"fail"}`, outcome, name)
	}
	path := filepath.Join(t.TempDir(), "log.json")
	if err := os.WriteFile(path, []byte(log.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	all, err := readResults(path)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestThePortMustPassWhatStockPasses(t *testing.T) {
	for _, c := range []struct{ stock, port, want string }{
		{"A:pass B:fail", "A:pass B:fail", "<nil>"},
		{"A:pass B:skip", "A:pass B:pass", "<nil>"},
		{"A:pass", "A:skip", "A passes on stock"},
		{"A:pass", "A", "A passes on stock"},
		{"A:pass", "", "A passes on stock"},
		{"A:pass B:fail B/one:pass", "A:pass B:fail B/one:fail", "B/one passes on stock"},
		{"A:pass A/one:pass B:skip C", "A:pass A/one:pass", "only 1 of 3"},
		{"", "", "only 0 of 0"},
	} {
		if got := fmt.Sprint(judge(logged(t, c.stock), logged(t, c.port))); !strings.HasPrefix(got, c.want) {
			t.Errorf("%q beside %q gives %q, want %q", c.stock, c.port, got, c.want)
		}
	}
}

func TestTableShowsBothSidesAndWhyATestIsSkipped(t *testing.T) {
	got := table(logged(t, "A:pass A/same:pass A/other:pass B:skip"), logged(t, "A:fail A/same:pass A/other:fail B:skip"))
	want := "| A | pass | fail |  |\n| A/other | pass | fail |  |\n| B | skip | skip | no image |\n| **Total: pass** | 1 | 0 | |\n"
	if !strings.Contains(got, want) {
		t.Error(got)
	}
}

func TestAFailedTestIsRunOnceMoreAndTheTableSaysSo(t *testing.T) {
	all := logged(t, "A:fail A:pass B:fail B:fail C:fail C/part:fail D:pass")
	if again := fmt.Sprint(all.failedOnce()); again != "[C]" {
		t.Errorf("would run %s again", again)
	}
	if got := table(all, all); !strings.Contains(got, "| A | pass on the second try |") || !strings.Contains(got, "| B | fail |") {
		t.Error(got)
	}
}
