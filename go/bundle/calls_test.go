//go:build cgo

package bundle

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	metadatafake "k8s.io/client-go/metadata/fake"

	"nswatch"
	"nswatch/calls"
	"nswatch/nswatchtest"
)

func TestAStoppedRouterAcceptsDrainsFlushesAndOnlyThenCloses(t *testing.T) {
	t.Setenv("NSWATCH_STATUS_ADDR", statusOff)
	ctx, terminate := context.WithCancel(t.Context())
	var core *nswatchtest.Manager
	r, err := Start(ctx, Config{
		Role: nswatch.RoleRouter, Logger: slog.New(slog.DiscardHandler), metadata: &metadatafake.FakeMetadataClient{},
		Open: func(options nswatch.Options) (nswatch.NamespaceManager, error) {
			core = nswatchtest.New(t, options)
			core.List()
			return core, nil
		},
	})
	must(t, err)
	var billed, answered uint64
	must(t, core.SetBillingCallback(func(_ context.Context, batch []nswatch.BillingEvent) error {
		for _, event := range batch {
			billed += event.Data.Calls4xx
		}
		return nil
	}))
	server := httptest.NewUnstartedServer(r.AdmitCall(calls.Target{Tenant: "a", Function: "f"}, http.NotFoundHandler()))
	drained := r.UntilDrained(server.Config)
	server.Start()
	defer server.Close()

	terminate()
	for sentAway := false; !sentAway; answered++ {
		response, err := server.Client().Get(server.URL)
		must(t, err)
		must(t, response.Body.Close())
		sentAway = response.Close
	}
	<-drained.Done()
	<-core.Done()
	if billed != answered {
		t.Errorf("%d calls were answered after the signal, and %d billed", answered, billed)
	}
}
