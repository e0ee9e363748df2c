//go:build linux

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"
)

// inputs are the variables of `make e2e`.
type inputs struct {
	checkout, bundle, fetcher, builder string
	// cli is the ported command fission, or empty.
	cli string
	// The upgrade needs these three.
	stockBundle, oldBundle, oldChart string

	// An upgrade of Fission needs the ported release before this one.
	previousCheckout, previousBundle string
	// minor is 27 for Fission v1.27.
	minor int

	node           string
	mode           string
	tenants, calls int
	idleTenants    int
	billedTime     time.Duration
}

var given inputs

func minorOf(checkout string) (minor int, _ error) {
	var chart struct{ Version string }
	text, err := os.ReadFile(filepath.Join(checkout, "charts", "fission-all", "Chart.yaml"))
	if err == nil {
		err = yaml.Unmarshal(text, &chart)
	}
	if err == nil {
		_, err = fmt.Sscanf(strings.TrimPrefix(chart.Version, "v"), "1.%d", &minor)
	}
	return minor, err
}

func (i *inputs) read() error {
	var problems []error
	path := func(variable, fallback, what string) string {
		value := cmp.Or(os.Getenv(variable), fallback)
		if _, err := os.Stat(value); value != "" && err != nil {
			problems = append(problems, fmt.Errorf("%w: set %s to %s", err, variable, what))
		}
		return value
	}
	i.bundle = path("FISSION_BUNDLE", "", "a ported fission-bundle")
	i.fetcher = path("FISSION_FETCHER", filepath.Join(filepath.Dir(i.bundle), "fetcher"), "the program built from Fission's cmd/fetcher")
	i.builder = path("FISSION_BUILDER", filepath.Join(filepath.Dir(i.bundle), "builder"), "the program built from Fission's cmd/builder")
	i.cli = path("FISSION_CLI", "", "the program built from Fission's cmd/fission-cli")
	i.stockBundle = path("E2E_STOCK_BUNDLE", "", "a fission-bundle that is not ported")
	i.oldBundle = path("E2E_OLD_BUNDLE", "", "a fission-bundle ported by the last release of nswatch")
	i.oldChart = path("E2E_OLD_CHART", "", "deploy/chart of the last release of nswatch")
	i.checkout, i.node = os.Getenv("FISSION_SRC"), os.Getenv("E2E_NODE")
	i.previousBundle = path("E2E_PREVIOUS_BUNDLE", "", "a ported fission-bundle of an earlier Fission")
	i.previousCheckout = path("E2E_PREVIOUS_SRC", "", "the checkout of that Fission")
	var err error
	if i.minor, err = minorOf(i.checkout); err != nil {
		problems = append(problems, fmt.Errorf("%w: set FISSION_SRC to the checkout that the bundle was built from", err))
	}
	if i.mode = cmp.Or(os.Getenv("E2E_MODE"), "cluster"); i.mode != "cluster" && i.mode != "namespaced" {
		problems = append(problems, fmt.Errorf("E2E_MODE is %q: set it to cluster or namespaced", i.mode))
	}
	number := func(variable, fallback string) int {
		value, err := strconv.Atoi(cmp.Or(os.Getenv(variable), fallback))
		if err != nil || value < 1 {
			problems = append(problems, fmt.Errorf("%s is %q: set it to a positive number", variable, os.Getenv(variable)))
		}
		return value
	}
	i.tenants, i.calls = number("E2E_TENANTS", "250"), number("E2E_CALLS", "100000")
	i.idleTenants = max(10, number("E2E_IDLE_TENANTS", "1000"))
	i.billedTime = time.Duration(number("E2E_BILLED_MINUTES", "10")) * time.Minute
	return errors.Join(problems...)
}
