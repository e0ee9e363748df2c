//go:build cgo

package native_test

import (
	"context"
	"fmt"
	"log"

	"nswatch"
	"nswatch/native"
)

func ExampleOpen() {
	tenants, err := native.Open(nswatch.Options{IgnoreEnv: true, RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = tenants.Close() }()

	// ctx ends when the tenant leaves. An error is retried.
	add := func(ctx context.Context, tenant nswatch.NamespaceRecord) error {
		fmt.Println("serving", tenant.Name)
		context.AfterFunc(ctx, func() { fmt.Println("no longer serving", tenant.Name) })
		return nil
	}
	if _, err := tenants.Subscribe("printer", nswatch.Funcs{AddFunc: add}); err != nil {
		log.Fatal(err)
	}
	<-tenants.Done()
}
