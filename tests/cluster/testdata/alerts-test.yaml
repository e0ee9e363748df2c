# For `promtool test rules`. The pod "broken" stays in trouble, and is scraped twice. The pod "brief" recovers.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'nswatch_healthy{namespace="fission", pod="broken", job="a"}', values: '0x10'}
      - {series: 'nswatch_healthy{namespace="fission", pod="broken", job="b"}', values: '0x10'}
      - {series: 'nswatch_healthy{namespace="fission", pod="brief"}', values: '0x3 1x6'}
      - {series: 'nswatch_tenants{namespace="fission", pod="broken", phase="discovered"}', values: '2x10'}
      - {series: 'nswatch_tenants{namespace="fission", pod="broken", phase="failed"}', values: '1x10'}
      - {series: 'nswatch_tenants{namespace="fission", pod="brief", phase="discovered"}', values: '9x3 0x6'}
      - {series: 'nswatch_tenants{namespace="fission", pod="brief", phase="active"}', values: '9x10'}
      - {series: 'nswatch_deliveries{namespace="fission", pod="broken", subscriber="router", state="stuck"}', values: '1x10'}
      - {series: 'nswatch_deliveries{namespace="fission", pod="brief", subscriber="router", state="stuck"}', values: '1x3 0x6'}
      - {series: 'nswatch_deliveries{namespace="fission", pod="brief", subscriber="router", state="queued"}', values: '5x10'}
      - {series: 'nswatch_billing_events_dropped_total{namespace="fission", pod="broken"}', values: '0x7 5x2'}
      - {series: 'nswatch_billing_events_dropped_total{namespace="fission", pod="brief"}', values: '7x10'}
      - {series: 'nswatch_billing_events_queued{namespace="fission", pod="broken"}', values: '40x10'}
      - {series: 'nswatch_billing_events_queued{namespace="other", pod="brief"}', values: '3x10'}
      - {series: 'nswatch_billing_events_delivered_total{namespace="fission", pod="broken"}', values: '9x10'}
      - {series: 'nswatch_billing_events_delivered_total{namespace="other", pod="brief"}', values: '9x3 10+5x6'}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 3m, exp_samples: []}
    alert_rule_test:
      - alertname: NswatchUnhealthy
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fission, pod: broken}
            exp_annotations:
              summary: broken cannot follow the cluster, so it misses new tenants.
              description: Its log and `nswatch doctor` give the cause.
      - alertname: NswatchTenantsNotServed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fission, pod: broken, phase: discovered}
            exp_annotations:
              summary: broken has 2 tenants in the phase discovered.
              description: Run `nswatch status` to see which, and `nswatch doctor` for the cause.
          - exp_labels: {severity: warning, namespace: fission, pod: broken, phase: failed}
            exp_annotations:
              summary: broken has 1 tenants in the phase failed.
              description: Run `nswatch status` to see which, and `nswatch doctor` for the cause.
      - alertname: NswatchDeliveriesStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fission, pod: broken, subscriber: router}
            exp_annotations:
              summary: The subscriber router in broken does not return from a call.
              description: The pod's /status names the tenant. Restart the pod if the call never ends.
      - alertname: NswatchBillingEventsDropped
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: fission, pod: broken}
            exp_annotations:
              summary: broken has dropped billing events, so some usage will not be billed.
              description: The receiver at usage.url is down, slow or refusing. The router's log gives the cause.
      - alertname: NswatchBillingEventsWaiting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fission}
            exp_annotations:
              summary: 40 billing events wait, and no router delivers any.
              description: Repair the receiver at usage.url before the backlog fills. `nswatch doctor` gives the cause.
