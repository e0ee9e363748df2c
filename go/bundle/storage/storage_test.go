package storage

import "testing"

func TestAFoldersPrefixMatchesNoOtherFolder(t *testing.T) {
	for folder, want := range map[string]string{"": "", "fission": "fission/", "fission/": "fission/", "a//b": "a/b/"} {
		if got := Inside(folder); got != want {
			t.Errorf("%q became %q, want %q", folder, got, want)
		}
	}
}
