package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	pageSize    = 500
	scaleRounds = 9
)

// fakeNamespaces serves count tenants as pages of JSON that were made beforehand, and a silent watch.
func fakeNamespaces(count int) http.HandlerFunc {
	var pages [][]byte
	for first := 0; first < count; first += pageSize {
		var page corev1.NamespaceList
		page.ResourceVersion = "1"
		if first+pageSize < count {
			page.Continue = strconv.Itoa(len(pages) + 1)
		}
		for number := first; number < min(first+pageSize, count); number++ {
			namespace := tenant(number)
			namespace.UID = types.UID(fmt.Sprintf("%036d", number))
			page.Items = append(page.Items, *namespace)
		}
		pages = append(pages, must(json.Marshal(page)))
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			return
		}
		page, _ := strconv.Atoi(r.URL.Query().Get("continue"))
		_, _ = w.Write(pages[page])
	}
}

func fakeKubeconfig(server *httptest.Server) []byte {
	config := "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}"
	return fmt.Appendf(nil, config, server.URL)
}

func (b *bench) scale() {
	dir := must(os.MkdirTemp("", "nswatch-bench-"))
	defer func() { check(os.RemoveAll(dir)) }()
	kubeconfig := func(count int) string { return filepath.Join(dir, strconv.Itoa(count)) }
	for _, count := range []int{1, tenants, 10 * tenants} {
		server := httptest.NewServer(fakeNamespaces(count))
		defer server.Close()
		check(os.WriteFile(kubeconfig(count), fakeKubeconfig(server), 0o600))
	}

	var small, large series
	for range scaleRounds {
		small.measure(b.ctx, "nswatch", kubeconfig, tenants)
		large.measure(b.ctx, "nswatch", kubeconfig, 10*tenants)
	}
	row("first sync of 100,000, beside 10,000 (fake server)", "ms", large.millis, small.millis, 50, 12)
	row("memory gained by 100,000, beside 10,000", "MB", large.gained, small.gained, 50, 12)
}
