# A Prometheus rule file. Some roles also publish these metrics on Fission's own
# port, so each rule merges the series of a pod.
groups:
  - name: nswatch
    rules:
      - alert: NswatchUnhealthy
        expr: min by (namespace, pod) (nswatch_healthy) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot follow the cluster, so it misses new tenants."
          description: Its log and `nswatch doctor` give the cause.
      - alert: NswatchTenantsNotServed
        expr: max by (namespace, pod, phase) (nswatch_tenants{phase=~"discovered|failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} has {{ $value }} tenants in the phase {{ $labels.phase }}."
          description: Run `nswatch status` to see which, and `nswatch doctor` for the cause.
      - alert: NswatchDeliveriesStuck
        expr: max by (namespace, pod, subscriber) (nswatch_deliveries{state="stuck"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The subscriber {{ $labels.subscriber }} in {{ $labels.pod }} does not return from a call."
          description: The pod's /status names the tenant. Restart the pod if the call never ends.
      - alert: NswatchBillingEventsDropped
        expr: max by (namespace, pod) (increase(nswatch_billing_events_dropped_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} has dropped billing events, so some usage will not be billed."
          description: The receiver at usage.url is down, slow or refusing. The router's log gives the cause.
      - alert: NswatchBillingEventsWaiting
        expr: >-
          max by (namespace) (nswatch_billing_events_queued) > 0
          unless max by (namespace) (increase(nswatch_billing_events_delivered_total[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} billing events wait, and no router delivers any."
          description: Repair the receiver at usage.url before the backlog fills. `nswatch doctor` gives the cause.
