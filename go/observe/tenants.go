package observe

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"nswatch"
)

var tenantDesc = prometheus.NewDesc("nswatch_tenant_info",
	"1 for each tenant, with its plan and its phase in this process.", []string{"tenant", "plan", "phase", "suspended"}, nil)

type tenantCollector struct{ manager nswatch.NamespaceManager }

// NewTenantCollector returns a collector with a series for each tenant. One role is enough to serve it.
func NewTenantCollector(manager nswatch.NamespaceManager) prometheus.Collector {
	return tenantCollector{manager}
}

func (tenantCollector) Describe(descs chan<- *prometheus.Desc) { descs <- tenantDesc }

func (c tenantCollector) Collect(metrics chan<- prometheus.Metric) {
	// After an error the manager has stopped, which nswatch_healthy shows.
	tenants, _ := c.manager.Records()
	for _, tenant := range tenants {
		if !tenant.IsTerminal() {
			scrape(metrics).sample(tenantDesc, prometheus.GaugeValue, 1, tenant.Name, tenant.Plan, string(tenant.Phase), strconv.FormatBool(tenant.Suspended))
		}
	}
}
