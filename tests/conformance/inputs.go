//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"nswatch-tests/internal/cluster"
)

const stock, port = "stock", "port"

// inputs are the variables of `make conformance`.
type inputs struct {
	checkout, fetcher, images, output, only string
	bundles                                 map[string]string
	// suites are test programs, in the order in which they run.
	suites []string
	sides  []string
}

func (i inputs) log(side string) string { return filepath.Join(i.output, side+".json") }

func readInputs() (i inputs, _ error) {
	var problems []error
	path := func(variable, fallback, what string) string {
		value := cmp.Or(os.Getenv(variable), fallback)
		if _, err := os.Stat(value); err != nil {
			problems = append(problems, fmt.Errorf("%w: set %s to %s", err, variable, what))
		}
		return value
	}
	i.checkout = path("FISSION_SRC", "", "the checkout that the programs were built from")
	i.bundles = map[string]string{
		port:  path("FISSION_BUNDLE", "", "a ported fission-bundle"),
		stock: path("STOCK_BUNDLE", "", "a fission-bundle that is not ported"),
	}
	beside := filepath.Dir(i.bundles[stock])
	i.fetcher = path("FISSION_FETCHER", filepath.Join(beside, "fetcher"), "the program built from Fission's cmd/fetcher")
	i.images = path("CONFORMANCE_IMAGES", "", "a folder of images, as docs/testing.md describes")
	suites := path("CONFORMANCE_SUITES", beside, "the folder with the suite's test programs")
	for _, name := range []string{"common", "serial"} {
		if _, err := os.Stat(filepath.Join(i.checkout, suitesFolder, name)); err == nil {
			i.suites = append(i.suites, filepath.Join(suites, name+".test"))
		}
	}
	if len(i.suites) == 0 {
		problems = append(problems, fmt.Errorf("FISSION_SRC has no %s: the suite exists from Fission v1.24", suitesFolder))
	}
	for _, suite := range i.suites {
		if _, err := os.Stat(suite); err != nil {
			problems = append(problems, fmt.Errorf("%w: put that test program in CONFORMANCE_SUITES", err))
		}
	}
	i.output = cmp.Or(os.Getenv("CONFORMANCE_OUTPUT"), filepath.Join(cluster.Root(), "build", "conformance"))
	i.only, i.sides = os.Getenv("CONFORMANCE_RUN"), []string{stock, port}
	if side := os.Getenv("CONFORMANCE_SIDE"); slices.Contains(i.sides, side) {
		i.sides = []string{side}
	} else if side != "" {
		problems = append(problems, fmt.Errorf("CONFORMANCE_SIDE is %q: set it to stock or port, or leave it unset", side))
	}
	return i, errors.Join(problems...)
}
