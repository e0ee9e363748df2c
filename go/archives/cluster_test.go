package archives

import (
	"strings"
	"testing"
)

// A list that lacked a Package would cost it its archive.
func TestAPageThatIsCutShortFails(t *testing.T) {
	const page = `{"kind": "List", "items": [{"metadata": {"name": "a"}}, {"spec": null}], "metadata": {"continue": "more"}}`
	for length := range len(page) + 1 {
		count := 0
		next, err := readPage(strings.NewReader(page[:length]), func(listed) { count++ })
		if isWhole := length == len(page); (err == nil) != isWhole || isWhole && (next != "more" || count != 2) {
			t.Errorf("%s: %d items, then %q, %v", page[:length], count, next, err)
		}
	}
}
