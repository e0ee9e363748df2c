// Command nswatch-port edits a checkout of stock Fission so that every role
// follows the namespaces labelled fission.io/managed=true.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"
)

const usage = `Usage: nswatch-port [--dry-run | --check] [--module DIR] CHECKOUT

Edits a checkout of Fission v1.22, v1.23 or v1.24 so that every role follows the
namespaces labelled fission.io/managed=true, and copies nswatch into it. If it
does not recognise every seam, it changes nothing. Running it again is harmless.

Exit status: 0 on success, 1 if --check finds work to do, 2 on any error.

`

const nextSteps = `The bundle now needs CGO_ENABLED=1 and a C compiler. With these flags a Go program runs in any image:
  -tags netgo,osusergo -ldflags '-linkmode external -extldflags -static'
It serves labelled namespaces once the nswatch chart is installed.
`

var errNotPorted = errors.New("the checkout is not up to date: run nswatch-port on it")

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) int {
	err := port(args, stdout)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "nswatch-port:", err)
	if errors.Is(err, errNotPorted) {
		return 1
	}
	return 2
}

func port(args []string, stdout io.Writer) error {
	flags := pflag.NewFlagSet("nswatch-port", pflag.ContinueOnError)
	flags.Usage = func() {}
	flags.SetOutput(io.Discard)
	dryRun := flags.Bool("dry-run", false, "print a diff, and change nothing")
	check := flags.Bool("check", false, "list the files that are not up to date, and change nothing")
	module := flags.String("module", "", "`DIR` of nswatch's Go module (default: ../share/nswatch/go from this program)")
	err := flags.Parse(args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		_, err := io.WriteString(stdout, usage+flags.FlagUsages())
		return err
	case err != nil:
		return fmt.Errorf("%w; see --help", err)
	case flags.NArg() != 1 || flags.Arg(0) == "":
		return errors.New("name one checkout of Fission; see --help")
	case *dryRun && *check:
		return errors.New("use --dry-run or --check, not both")
	}
	if *module == "" {
		if *module, err = installedModule(); err != nil {
			return err
		}
	}

	checkout, err := os.OpenRoot(flags.Arg(0))
	if err != nil {
		return err
	}
	defer func() { _ = checkout.Close() }()
	changes, err := plan(checkout.FS(), *module)
	if err != nil {
		return fmt.Errorf("changed nothing: %w", err)
	}

	var report string
	switch {
	case len(changes) == 0:
		report = "Already up to date.\n"
	case *check:
		report, err = changes.names(), errNotPorted
	case *dryRun:
		report = changes.diff()
	default:
		if err := changes.write(checkout); err != nil {
			return err
		}
		report = changes.summary()
		if _, err := checkout.Stat("vendor/modules.txt"); err == nil {
			report += "The checkout vendors its modules: run `go mod vendor` first.\n"
		}
		report += nextSteps
	}
	_, writeErr := io.WriteString(stdout, report)
	return errors.Join(err, writeErr)
}

func installedModule() (string, error) {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return "", fmt.Errorf("find this program: %w; pass --module", err)
	}
	return filepath.Join(filepath.Dir(program), "..", "share", "nswatch", "go"), nil
}
