package observe

import (
	"github.com/prometheus/client_golang/prometheus"

	"nswatch"
)

var (
	callsDesc = prometheus.NewDesc("nswatch_calls_total",
		"Admitted calls that have ended, by the class of their HTTP status.", []string{"tenant", "function", "class"}, nil)
	secondsDesc = prometheus.NewDesc("nswatch_call_seconds_total",
		"Time that those calls took, cold starts included.", []string{"tenant", "function"}, nil)
	receivedDesc = prometheus.NewDesc("nswatch_call_received_bytes_total",
		"Bytes in the bodies of their requests.", []string{"tenant", "function"}, nil)
	sentDesc = prometheus.NewDesc("nswatch_call_sent_bytes_total",
		"Bytes in the bodies of their answers.", []string{"tenant", "function"}, nil)
	refusedDesc = prometheus.NewDesc("nswatch_calls_refused_total",
		"Calls that were not admitted, by HTTP status.", []string{"code"}, nil)
	tenantRefusedDesc = prometheus.NewDesc("nswatch_tenant_calls_refused_total",
		"A tenant's calls that were not admitted, by HTTP status.", []string{"tenant", "code"}, nil)
	recentCallsDesc = prometheus.NewDesc("nswatch_tenant_recent_calls",
		"A tenant's admitted calls that ended in the last 15 minutes.", []string{"tenant"}, nil)
	recentRefusalsDesc = prometheus.NewDesc("nswatch_tenant_recent_refusals",
		"A tenant's calls that were not admitted in the last 15 minutes.", []string{"tenant"}, nil)
	queuedDesc = prometheus.NewDesc("nswatch_billing_events_queued",
		"Billing events that wait for delivery.", nil, nil)
	deliveredDesc = prometheus.NewDesc("nswatch_billing_events_delivered_total",
		"Billing events that the receiver has taken.", nil, nil)
	droppedDesc = prometheus.NewDesc("nswatch_billing_events_dropped_total",
		"Billing events that were lost, because the buffer was full.", nil, nil)
)

type usageCollector struct{ biller nswatch.Biller }

// NewUsageCollector returns a collector that reads a router's Usage at each
// scrape. Its metrics name tenants and functions, up to the bounds of Usage.
func NewUsageCollector(biller nswatch.Biller) prometheus.Collector { return usageCollector{biller} }

func (usageCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		callsDesc, secondsDesc, receivedDesc, sentDesc, refusedDesc, tenantRefusedDesc, recentCallsDesc, recentRefusalsDesc,
		queuedDesc, deliveredDesc, droppedDesc,
	} {
		descs <- desc
	}
}

func (c usageCollector) Collect(metrics chan<- prometheus.Metric) {
	usage, err := c.biller.Usage()
	if err != nil {
		// The manager has stopped, which nswatch_healthy shows. Zeros would read as a restart.
		return
	}
	out := scrape(metrics)
	for _, f := range usage.Functions {
		for class, count := range f.Calls {
			out.sample(callsDesc, prometheus.CounterValue, float64(count), f.Tenant, f.Function, class)
		}
		out.sample(secondsDesc, prometheus.CounterValue, f.Duration.Seconds(), f.Tenant, f.Function)
		out.sample(receivedDesc, prometheus.CounterValue, float64(f.BytesIn), f.Tenant, f.Function)
		out.sample(sentDesc, prometheus.CounterValue, float64(f.BytesOut), f.Tenant, f.Function)
	}
	for code, count := range usage.Refusals {
		out.sample(refusedDesc, prometheus.CounterValue, float64(count), code)
	}
	for _, t := range usage.Tenants {
		for code, count := range t.Refusals {
			out.sample(tenantRefusedDesc, prometheus.CounterValue, float64(count), t.Tenant, code)
		}
		out.sample(recentCallsDesc, prometheus.GaugeValue, float64(t.RecentCalls), t.Tenant)
		out.sample(recentRefusalsDesc, prometheus.GaugeValue, float64(t.RecentRefusals), t.Tenant)
	}
	out.sample(queuedDesc, prometheus.GaugeValue, float64(usage.EventsQueued))
	out.sample(deliveredDesc, prometheus.CounterValue, float64(usage.EventsDelivered))
	out.sample(droppedDesc, prometheus.CounterValue, float64(usage.EventsDropped))
}
