package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/dynamic"

	"nswatch/fission"
	nsrouter "nswatch/fission/router"
)

// runRouter answers /NAMESPACE/TRIGGER itself, where a real router would call the function.
func runRouter(ctx context.Context, options fission.Options, client dynamic.Interface, address string) error {
	triggers := &informers{client: client, resource: fissionResource("httptriggers")}

	_, err := nsrouter.StartNSWatcher(ctx, options, nsrouter.Config{
		Resolver: resolverHooks,
		Triggers: fission.Hooks{Add: triggers.AddNamespace, Remove: triggers.RemoveNamespace},
	})
	if err != nil {
		return err
	}

	routes := http.NewServeMux()
	routes.HandleFunc("/{namespace}/{trigger}", func(w http.ResponseWriter, r *http.Request) {
		if store, found := triggers.store(r.PathValue("namespace")); found {
			if _, exists, _ := store.GetByKey(r.URL.Path[1:]); exists {
				_, _ = fmt.Fprintln(w, "hello")
				return
			}
		}
		http.NotFound(w, r)
	})
	server := &http.Server{Addr: address, Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return server.ListenAndServe()
}
