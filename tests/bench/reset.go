package main

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"nswatch"
	"nswatch-tests/internal/cluster"
)

const resets = 5

// listsAfterResets cuts a contender's connection a few times. After each cut, it must hear of a change.
func (b *bench) listsAfterResets(name string) float64 {
	var lists, heard atomic.Int64
	proxy := must(b.plane.StartProxy(func(r *http.Request) int {
		query := r.URL.Query()
		// A list of one object only asks for the server's version, and a further page is no new list.
		whole := !query.Has("watch") && !query.Has("continue") && query.Get("limit") != "1"
		if r.URL.Path == "/api/v1/namespaces" && (whole || query.Has("sendInitialEvents")) {
			lists.Add(1)
		}
		return 0
	}))
	defer proxy.Close()
	config, kubeconfig := must(clientcmd.LoadFromFile(b.kubeconfig)), filepath.Join(b.plane.Dir, "proxied.kubeconfig")
	for _, server := range config.Clusters {
		server.Server = proxy.URL
	}
	check(clientcmd.WriteToFile(*config, kubeconfig))

	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	contenders[name](ctx, kubeconfig, nswatch.ManagedNamespaceLabelSelector(), func(bool) { heard.Add(1) })
	want := int64(b.tenants)
	hears := func(more int64) {
		want += more
		check(cluster.Eventually(ctx, func() error {
			if got := heard.Load(); got < want {
				return fmt.Errorf("%s heard %d of %d events", name, got, want)
			}
			return nil
		}))
	}
	hears(0)
	first := lists.Load()
	for range resets {
		// Both take a watch that ends at once for a fault of the server's.
		time.Sleep(2 * time.Second)
		proxy.CloseClientConnections()
		check(b.plane.Unlabel(ctx, tenant(0).Name))
		hears(1)
		check(b.plane.Label(ctx, tenant(0).Name))
		hears(1)
	}
	return float64(lists.Load() - first)
}

func (b *bench) reset() {
	b.createTenants(*resetTenants)
	measure := fmt.Sprintf("lists of %d after %d watch resets, beside an informer", b.tenants, resets)
	limitRow(measure, "lists", b.listsAfterResets("nswatch"), b.listsAfterResets("informer"), 0)
}
