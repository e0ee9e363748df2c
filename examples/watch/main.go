// Watch prints tenants as they come and go, until interrupted. It finds the cluster as kubectl does.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"nswatch"
	"nswatch/native"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	manager, err := native.Open(nswatch.Options{IgnoreEnv: true, RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove})
	if err != nil {
		log.Fatal(err)
	}
	say := func(word string) nswatch.HandlerFunc {
		return func(_ context.Context, tenant nswatch.NamespaceRecord) error {
			_, err := fmt.Println(word, tenant.Name)
			return err
		}
	}
	if _, err := manager.Subscribe("printer", nswatch.Funcs{AddFunc: say("added"), RemoveFunc: say("removed")}); err != nil {
		log.Fatal(err)
	}
	<-ctx.Done()
	if err := manager.Close(); err != nil {
		log.Fatal(err)
	}
}
