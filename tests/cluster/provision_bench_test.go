package cluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"nswatch"
	"nswatch-tests/internal/testutil"
	"nswatch/native"
)

// BenchmarkLabelToProvisioned times from sending the label to the provisioner's
// confirmation, with the default chart and its guard. Beside it stands the time
// that the label's own write takes.
func BenchmarkLabelToProvisioned(b *testing.B) {
	installed = nil
	testutil.Check(b, plane.InstallChart(b.Context(), nil))
	config, err := plane.ServiceAccountConfig(b.Context(), fissionNS, "fission-executor")
	testutil.Check(b, err)
	m, err := native.Open(nswatch.Options{
		RESTConfig: config, IgnoreEnv: true, Provision: true, FissionNamespace: fissionNS, Logger: slog.New(slog.DiscardHandler),
	})
	testutil.Check(b, err)
	defer func() { testutil.Check(b, m.Close()) }()
	done := make(chan time.Time, 1)
	testutil.Check(b, errOf(m.Subscribe("clock", nswatch.Funcs{AddFunc: func(context.Context, nswatch.NamespaceRecord) error {
		done <- time.Now()
		return nil
	}}, nswatch.After(nswatch.ProvisionerSubscriber))))
	testutil.Check(b, m.WaitHealthy(b.Context()))

	var tenants []string
	var written, provisioned []time.Duration
	for b.Loop() {
		name := fmt.Sprintf("bench-%d", namespaceCount.Add(1))
		testutil.Check(b, errOf(plane.CreateNamespace(b.Context(), name, nil)))
		tenants = append(tenants, name)
		start := time.Now()
		testutil.Check(b, plane.Label(b.Context(), name))
		written = append(written, time.Since(start))
		provisioned = append(provisioned, (<-done).Sub(start))
	}
	for _, name := range tenants {
		testutil.Check(b, plane.DeleteNamespace(b.Context(), name))
	}

	millis := func(times []time.Duration, percentile int) float64 {
		slices.Sort(times)
		return times[len(times)*percentile/100].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(millis(provisioned, 50), "p50-ms")
	b.ReportMetric(millis(provisioned, 99), "p99-ms")
	b.ReportMetric(millis(provisioned, 50)/millis(written, 50), "x-label-write")
}
