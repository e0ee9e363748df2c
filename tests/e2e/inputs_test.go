//go:build linux

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// inputs are the variables of `make e2e`.
type inputs struct {
	checkout, bundle, fetcher, builder string
	// cli is the stock command fission, or empty.
	cli string
	// The upgrade needs these three.
	stockBundle, oldBundle, oldChart string

	node           string
	mode           string
	tenants, calls int
}

var given inputs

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
	i.oldBundle = path("E2E_OLD_BUNDLE", "", "a fission-bundle ported by the earlier nswatch")
	i.oldChart = path("E2E_OLD_CHART", "", "deploy/chart of the earlier nswatch")
	i.checkout, i.node = os.Getenv("FISSION_SRC"), os.Getenv("E2E_NODE")
	if _, err := os.Stat(filepath.Join(i.checkout, "charts", "fission-all")); err != nil {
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
	return errors.Join(problems...)
}
