package storage

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

var storedDesc = prometheus.NewDesc("nswatch_tenant_storage_bytes", "What a tenant's archives take.", []string{"tenant"}, nil)

// storedBytes reports the last survey, since one takes too long for a scrape.
type storedBytes struct{ *Storage }

func (storedBytes) Describe(descs chan<- *prometheus.Desc) { descs <- storedDesc }

func (s storedBytes) Collect(metrics chan<- prometheus.Metric) {
	held, byTenant := s.held.Load(), map[string]int64{}
	if held == nil {
		return
	}
	for owner, bytes := range *held {
		name, uid, _ := strings.Cut(owner, "/")
		if tenant, err := s.Manager.Record(name); err == nil && !tenant.IsTerminal() && (uid == "" || uid == tenant.UID) {
			byTenant[name] += bytes
		}
	}
	for name, bytes := range byTenant {
		metrics <- prometheus.MustNewConstMetric(storedDesc, prometheus.GaugeValue, float64(bytes), name)
	}
}
