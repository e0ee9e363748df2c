//go:build linux

// Command conformance runs Fission's own integration suite on real pods, on stock Fission and on
// the port, and prints the results side by side. docs/testing.md describes its variables.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func run() error {
	given, err := readInputs()
	if err != nil {
		return err
	}
	if len(os.Args) > 1 {
		return runSide(given, os.Args[1])
	}
	// Ctrl-C reaches the suite too. This process stays, to end the node after it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	if err := os.MkdirAll(given.output, 0o755); err != nil {
		return err
	}
	for _, side := range given.sides {
		fmt.Fprintf(os.Stderr, "conformance: running the suite on %s, with its log in %s\n", side, given.log(side))
		if err := onNewNode(given, side); err != nil {
			return err
		}
	}
	onStock, stockErr := readResults(given.log(stock))
	onPort, portErr := readResults(given.log(port))
	if err := errors.Join(stockErr, portErr); err != nil {
		return fmt.Errorf("%w: run both sides, by leaving CONFORMANCE_SIDE unset", err)
	}
	fmt.Print(table(onStock, onPort))
	return judge(onStock, onPort)
}
