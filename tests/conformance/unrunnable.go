//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"io"
	"os/exec"
	"strings"
)

// unrunnable are the tests that need what the node cannot have, and do not skip by themselves.
// Most would wait for minutes before they failed, on either side.
var unrunnable = map[string]string{
	"TestCanary":                "It needs Prometheus",
	"TestHPAScaleUnderLoad":     "It needs metrics-server",
	"TestCreateFunctionWithURL": "It downloads a file from the internet",
	"TestPackageChecksum":       "It downloads a file from the internet",
	"TestEnvPodSpec":            "It pulls a public image",
	"TestSpecArchive":           "It pulls a public image",
	"TestSpecMerge":             "It pulls a public image",
}

// logUnrunnable records those that a suite has as skipped, so that they count towards its size.
func logUnrunnable(log io.Writer, suite, only string) error {
	names, err := exec.Command(suite, "-test.list="+cmp.Or(only, ".")).Output()
	for name := range strings.FieldsSeq(string(names)) {
		if why := unrunnable[name]; why != "" && err == nil {
			err = json.NewEncoder(log).Encode(event{Action: skipped, Test: name, Output: " unrunnable.go:1: " + why})
		}
	}
	return err
}
