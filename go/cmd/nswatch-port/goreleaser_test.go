package main

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"nswatch/internal/testutil"

	"go.yaml.in/yaml/v3"
)

const releaseBuilds = `builds:
  - &every
    id: other
    env: [CGO_ENABLED=0]
    ldflags: [-s]
  - <<: *every
    id: fission-bundle
    dir: ./bundle
images:
  - id: fission-bundle
`

// portAndUndo requires that the undoing is exact, and returns the ported file and the next steps.
func portAndUndo(t *testing.T, config string) (ported, printed string) {
	stock, _ := fixture(t)
	stock[releaseConfig] = config
	dir := stock.write(t)
	printed = portWith(t, module, 0, dir)
	portWith(t, module, 0, "--check", dir)
	ported = read(t, dir)[releaseConfig]
	if portWith(t, module, 0, "--undo", dir); !maps.Equal(read(t, dir), stock) {
		t.Errorf("undone, it is:\n%s", read(t, dir)[releaseConfig])
	}
	return ported, printed
}

func TestOnlyTheBundlesReleaseBuildGetsCgo(t *testing.T) {
	for name, config := range map[string]string{
		"plain":    releaseBuilds,
		"CRLF":     strings.ReplaceAll(releaseBuilds, "\n", "\r\n"),
		"BOM":      "\ufeff" + releaseBuilds,
		"id first": strings.Replace(releaseBuilds, "<<: *every\n    id: fission-bundle", "id: 'fission-bundle' # mine\n    <<: *every", 1),
	} {
		t.Run(name, func(t *testing.T) {
			ported, printed := portAndUndo(t, config)
			var got struct {
				Builds []struct{ Env, Tags, Ldflags []string }
			}
			testutil.Check(t, yaml.Unmarshal([]byte(ported), &got))
			other, bundle := got.Builds[0], got.Builds[1]
			if !slices.Equal(other.Env, []string{"CGO_ENABLED=0"}) || bundle.Env[0] != "CGO_ENABLED=1" ||
				!slices.Contains(bundle.Tags, "netgo") || !slices.Equal(bundle.Ldflags, other.Ldflags) {
				t.Errorf("the file is:\n%s", ported)
			}
			if !strings.Contains(printed, releaseBuildEdited) {
				t.Error(printed)
			}
		})
	}
}

func TestAReleaseBuildOfTheUsersOwnIsLeftAlone(t *testing.T) {
	for name, config := range map[string]string{
		"own env":  strings.Replace(releaseBuilds, "dir:", "env: [A=b]\n    dir:", 1),
		"no entry": strings.Replace(releaseBuilds, bundleID, "mine", 1),
		"one line": "builds: [{id: fission-bundle}]\n",
		"broken":   "builds: [\n",
	} {
		if ported, printed := portAndUndo(t, config); ported != config || !strings.Contains(printed, releaseBuildLeft) {
			t.Errorf("%s: %s\n%s", name, printed, ported)
		}
	}
}
