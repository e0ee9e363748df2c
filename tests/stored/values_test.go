// Package stored_test opens what users stored with each earlier release, or scripted against.
// testdata has a folder for each release, whose contents never change.
package stored_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

type object = map[string]any

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = t.Output()
	return string(testutil.Must(command.Output())(t))
}

func read(t *testing.T, release, name string) []byte {
	return testutil.Must(os.ReadFile(filepath.Join("testdata", release, name)))(t)
}

// render returns the chart's objects by KIND/NAME, with the ConfigMap's JSON decoded.
func render(t *testing.T, flags ...string) object {
	manifest := output(t, testutil.Must(cluster.Tool("helm"))(t), append([]string{"template", "nswatch", cluster.Chart(), "--set", "fissionVersion=v1.27"}, flags...)...)
	objects := object{}
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var top object
		testutil.Check(t, yaml.Unmarshal([]byte(document), &top))
		items, _ := top["items"].([]any)
		for _, item := range append(items, top) {
			if o := item.(object); o != nil {
				objects[o["kind"].(string)+"/"+o["metadata"].(object)["name"].(string)] = o
			}
		}
	}
	data := objects["ConfigMap/nswatch"].(object)["data"].(object)
	for key, text := range data {
		var decoded any
		testutil.Check(t, json.Unmarshal([]byte(text.(string)), &decoded))
		data[key] = decoded
	}
	return objects
}

func TestEveryChartValueStillHasItsEffect(t *testing.T) {
	var values []string
	for _, release := range []string{"0.1", "0.2"} {
		values = append(values, "--values", filepath.Join("testdata", release, "values.yaml"))
		var effects []struct {
			Set             string
			WithoutPolicies bool
			Objects         object
		}
		testutil.Check(t, yaml.UnmarshalStrict(read(t, release, "effects.yaml"), &effects))
		for _, effect := range effects {
			flags := append([]string{"--set", effect.Set}, values...)
			if !effect.WithoutPolicies {
				flags = append(flags, "--api-versions", "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy")
			}
			if err := testutil.Holds(render(t, flags...), effect.Objects); err != nil {
				t.Errorf("with %q: %v", flags, err)
			}
		}
	}
}
