// Billing keeps a ledger of when each tenant's account opened and closed, for a
// billing or auth system to read. It stays right across its own restart.
//
//	billing [-kubeconfig FILE] LEDGER
//
// Three things make it so:
//   - An event is confirmed only once its entry is on disk.
//   - An account is a namespace's UID, and a repeated event changes nothing.
//   - Nobody reports a tenant that went while this program was down, so it
//     compares the ledger with the first list, and never before that is in.
//
// A tenant that both came and went while it was down leaves no entry.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"nswatch"
	"nswatch/native"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the kubeconfig `file` (default: as kubectl finds it)")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: billing [-kubeconfig FILE] LEDGER")
	}
	if err := run(*kubeconfig, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig, path string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	book, err := openLedger(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, book.file.Close()) }()

	manager, err := native.Open(nswatch.Options{
		Kubeconfig: kubeconfig,
		IgnoreEnv:  true,
		// Under track-only, an unlabelled tenant would go on paying.
		RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove,
		Component:       "billing",
	})
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, manager.Close())
		<-manager.Done()
	}()

	if err := follow(ctx, manager, book); err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	return nil
}
