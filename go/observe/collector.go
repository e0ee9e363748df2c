// Package observe shows a manager's state to Prometheus and to HTTP probes.
package observe

import (
	"github.com/prometheus/client_golang/prometheus"

	"nswatch"
)

var (
	tenantsDesc = prometheus.NewDesc("nswatch_tenants",
		"Tenants in each phase.", []string{"phase"}, nil)
	syncedDesc = prometheus.NewDesc("nswatch_synced",
		"1 once the first list of namespaces is in.", nil, nil)
	healthyDesc = prometheus.NewDesc("nswatch_healthy",
		"1 while every watch is alive.", nil, nil)
	stalenessDesc = prometheus.NewDesc("nswatch_watch_staleness_seconds",
		"Time since the API server last answered the namespace watch.", nil, nil)
	relistsDesc = prometheus.NewDesc("nswatch_relists_total",
		"Lists of namespaces after the first.", nil, nil)
	latencyDesc = prometheus.NewDesc("nswatch_delivery_duration_seconds",
		"Time from a delivery falling due to its confirmation, retries included.", []string{"subscriber"}, nil)
	failuresDesc = prometheus.NewDesc("nswatch_delivery_failures_total",
		"Failed tries of a delivery.", []string{"subscriber"}, nil)
	deliveriesDesc = prometheus.NewDesc("nswatch_deliveries",
		"Deliveries that are queued, running or stuck.", []string{"subscriber", "state"}, nil)
)

type collector struct{ manager nswatch.NamespaceManager }

// NewCollector returns a collector that reads the manager's Status at each
// scrape. No metric is labelled by tenant. To register two managers, tell them
// apart with prometheus.WrapRegistererWith.
func NewCollector(manager nswatch.NamespaceManager) prometheus.Collector {
	return collector{manager}
}

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		tenantsDesc, syncedDesc, healthyDesc, stalenessDesc, relistsDesc, latencyDesc, failuresDesc, deliveriesDesc,
	} {
		descs <- desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out := scrape(metrics)
	status := c.manager.Status()
	out.sample(syncedDesc, prometheus.GaugeValue, oneIf(status.Synced))
	out.sample(healthyDesc, prometheus.GaugeValue, oneIf(status.Healthy))
	out.sample(stalenessDesc, prometheus.GaugeValue, status.Staleness.Seconds())
	out.sample(relistsDesc, prometheus.CounterValue, float64(status.Relists))
	for phase, count := range status.Tenants {
		out.sample(tenantsDesc, prometheus.GaugeValue, float64(count), string(phase))
	}
	for _, subscriber := range status.Subscribers {
		out.sample(failuresDesc, prometheus.CounterValue, float64(subscriber.Failures), subscriber.Name)
		out.sample(deliveriesDesc, prometheus.GaugeValue, float64(subscriber.Queued), subscriber.Name, "queued")
		out.sample(deliveriesDesc, prometheus.GaugeValue, float64(subscriber.Running), subscriber.Name, "running")
		out.sample(deliveriesDesc, prometheus.GaugeValue, float64(subscriber.Stuck), subscriber.Name, "stuck")

		buckets := make(map[float64]uint64, len(subscriber.Latency))
		for _, bucket := range subscriber.Latency {
			buckets[bucket.UpperBound.Seconds()] = bucket.Count
		}
		latency, err := prometheus.NewConstHistogram(latencyDesc,
			subscriber.Delivered, subscriber.LatencySum.Seconds(), buckets, subscriber.Name)
		out.emit(latencyDesc, latency, err)
	}
}

type scrape chan<- prometheus.Metric

// emit does not panic, which would take the host with it: an invalid metric fails one scrape.
func (s scrape) emit(desc *prometheus.Desc, metric prometheus.Metric, err error) {
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s <- metric
}

func (s scrape) sample(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	s.emit(desc, metric, err)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
