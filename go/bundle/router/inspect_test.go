package router

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"

	"nswatch/internal/testutil"
)

func TestATriggerThatWouldHarmTheRouterIsFound(t *testing.T) {
	const weights = `"functionref": {"type": "function-weights", "functionweights": `
	for _, c := range []struct {
		fields string
		// want is a part of the fault through v1.26, and later of that from v1.27.
		want, later string
	}{
		{`"relativeurl": "/a/{id}/{n:[0-9]{1,3}}/{rest:(?:a|b).*}", "host": "{sub}.test"`, "", ""},
		{`"relativeurl": "/a/(b)/{x:\\Q)\\E}"`, "", ""},
		{`"relativeurl": "/a/{a:(b)}"`, "capturing", ""},
		{`"prefix": "/a", "relativeurl": "/{a:(b)}"`, "", ""},
		{`"prefix": "/a", "host": "{a:(?P<b>c)}.test"`, "capturing", ""},
		{`"prefix": "/a/{a:\\Q}/{b:\\Q\\E}"`, "no whole pattern", "no whole pattern"},
		{`"prefix": "/a/{x:[(]y)|(?:.*}"`, "no whole pattern", "no whole pattern"},
		{`"prefix": "/a/{x>y)|(?P<z:.*}"`, "", "the name"},
		{`"prefix": "/a/{x"`, "no }", "no }"},
		{`"prefix": "/a/{:x}"`, "the name", "the name"},
		{`"prefix": "/a/` + strings.Repeat(`{x:.{1000}}`, 5) + `"`, "too large", "too large"},
		{`"prefix": "/` + strings.Repeat("a", 5000) + `"`, "longer", "longer"},
		{`"methods": [` + strings.Repeat(`"GET", `, 64) + `"PUT"]`, "methods", "methods"},
		{`"corsConfig": {"allowOrigins": ["*"], "allowCredentials": true}`, "corsConfig", "corsConfig"},
		{weights + `{"a": 0, "b": 4000000000}}`, "", ""},
		{weights + `null}`, "no functionweights", "no functionweights"},
		{weights + `{"a": 1, "b": -2}}`, "negative", "negative"},
		{weights + `{"a": 9223372036854775807}}`, "too large", "too large"},
		{weights + `{"a": 5000000000000000000, "b": 5000000000000000000}}`, "too large", "too large"},
	} {
		var s spec
		testutil.Check(t, json.Unmarshal([]byte("{"+c.fields+"}"), &s))
		for release, want := range map[int]string{22: c.want, 27: c.later} {
			if err := cmp.Or(s.checkSize(), s.check(release)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("v1.%d, %.80s: got %v, want %q", release, c.fields, err, want)
			}
		}
	}
}
