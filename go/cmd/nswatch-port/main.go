// Command nswatch-port edits a checkout of stock Fission so that every role
// follows the namespaces labelled fission.io/managed=true.
package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"
)

const usage = `Usage: nswatch-port [--undo] [--dry-run | --check] [--module DIR] CHECKOUT
       nswatch-port --seams CHECKOUT

Edits a checkout of Fission %s so that every role follows the
namespaces labelled fission.io/managed=true, and copies nswatch into it. If it
does not recognise every seam, it changes nothing. Running it again is harmless.
To upgrade Fission, run it with --undo, merge the new release, and run it again.

Exit status: 0 on success, 1 if --check finds work to do, 2 on any error.

`

const nextSteps = `The bundle now needs CGO_ENABLED=1 and a C compiler. With these flags a Go program runs in any image:
  -tags netgo,osusergo -ldflags '-linkmode external -extldflags -static'
On Alpine, add the tag musl.
%sIt serves labelled namespaces once the nswatch chart is installed, with fissionVersion=v1.%d.
`

const onePlatformOnly = `This nswatch was built from source, so the bundle links for this machine's architecture only.
To build for both amd64 and arm64, port with a release of nswatch.
`

var (
	errNotPorted = errors.New("the checkout is not up to date: run nswatch-port on it")
	errNotUndone = errors.New("the checkout is ported: run nswatch-port --undo on it")
)

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) int {
	err := port(args, stdout)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "nswatch-port:", err)
	if errors.Is(err, errNotPorted) || errors.Is(err, errNotUndone) {
		return 1
	}
	return 2
}

type options struct {
	undo, seams, dryRun, check bool
	module                     string
}

func port(args []string, stdout io.Writer) error {
	var o options
	flags := pflag.NewFlagSet("nswatch-port", pflag.ContinueOnError)
	flags.Usage = func() {}
	flags.SetOutput(io.Discard)
	flags.BoolVar(&o.undo, "undo", false, "take the port out again, and keep every other change")
	flags.BoolVar(&o.seams, "seams", false, "list each seam as found, missed or extra, and change nothing")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print a diff, and change nothing")
	flags.BoolVar(&o.check, "check", false, "list the files that are not up to date, and change nothing")
	flags.StringVar(&o.module, "module", "", "`DIR` of nswatch's Go module (default: ../share/nswatch/go from this program)")
	err := flags.Parse(args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		_, err := fmt.Fprintf(stdout, usage+"%s", supported(), flags.FlagUsages())
		return err
	case err != nil:
		return fmt.Errorf("%w; see --help", err)
	case flags.NArg() != 1 || flags.Arg(0) == "":
		return errors.New("name one checkout of Fission; see --help")
	case o.dryRun && o.check:
		return errors.New("use --dry-run or --check, not both")
	case o.seams && (o.undo || o.dryRun || o.check):
		return errors.New("use --seams without --undo, --dry-run or --check")
	}

	checkout, err := os.OpenRoot(flags.Arg(0))
	if err != nil {
		return err
	}
	defer func() { _ = checkout.Close() }()
	report, err := o.act(checkout)
	_, writeErr := io.WriteString(stdout, report)
	return errors.Join(err, writeErr)
}

// outcome is the changes to make, with the words for each way that it can end.
type outcome struct {
	changes
	nothingToDo, verb, afterwards string
	outOfDate                     error
}

func (o options) prepare(checkout fs.FS) (out outcome, err error) {
	if o.undo {
		out = outcome{nothingToDo: "Nothing to undo.\n", verb: "Deleted", outOfDate: errNotUndone}
		out.changes, out.afterwards, err = undoChanges(checkout)
		return out, err
	}
	if o.module == "" {
		if o.module, err = installedModule(); err != nil {
			return out, err
		}
	}
	out = outcome{nothingToDo: "Already up to date.\n", verb: "Updated", outOfDate: errNotPorted}
	out.changes, out.afterwards, err = portChanges(checkout, o.module)
	return out, err
}

func (o options) act(checkout *os.Root) (report string, _ error) {
	if o.seams {
		_, seams, err := inspect(checkout.FS())
		if err != nil {
			return "", err
		}
		return seams.listing(), nil
	}
	pending, err := o.prepare(checkout.FS())
	switch {
	case err != nil:
		return "", fmt.Errorf("changed nothing: %w", err)
	case len(pending.changes) == 0:
		return pending.nothingToDo, nil
	case o.check:
		return pending.names(), pending.outOfDate
	case o.dryRun:
		return pending.diff(), nil
	}
	if err := pending.write(checkout); err != nil {
		return "", err
	}
	report = pending.summary(pending.verb)
	if _, err := checkout.Stat("vendor/modules.txt"); err == nil {
		report += "The checkout vendors its modules: run `go mod vendor` first.\n"
	}
	return report + pending.afterwards, nil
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
