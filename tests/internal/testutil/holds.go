package testutil

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Holds is nil if the decoded JSON got has all that want has. A map or a list may have more.
// A wanted string that starts with "..." may be any part of the one that is there.
func Holds(got, want any) error {
	switch want := want.(type) {
	case map[string]any:
		fields, isMap := got.(map[string]any)
		if !isMap {
			break
		}
		var all error
		for key, value := range want {
			if err := Holds(fields[key], value); err != nil {
				all = errors.Join(all, fmt.Errorf("%s: %w", key, err))
			}
		}
		return all
	case []any:
		items, _ := got.([]any)
		for _, wanted := range want {
			if !slices.ContainsFunc(items, func(item any) bool { return Holds(item, wanted) == nil }) {
				return fmt.Errorf("%v lacks %v", got, wanted)
			}
		}
		return nil
	case string:
		text, _ := got.(string)
		if part, isPart := strings.CutPrefix(want, "..."); got == want || isPart && strings.Contains(text, part) {
			return nil
		}
	default:
		if got == want {
			return nil
		}
	}
	return fmt.Errorf("got %v, want %v", got, want)
}
