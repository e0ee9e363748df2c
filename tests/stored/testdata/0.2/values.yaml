# Every value that the chart 0.2 added.
fissionVersion: v1.27
roles:
  mcp: {enabled: true, serviceAccount: my-mcp}
removal: {confirmedLabel: example.com/earlier=1}
namespaceWebhooks: {rancher: true, labels: [my-label], annotations: [my-annotation]}
betweenTenants:
  enforce: true
  ingress: {restricted: true, annotations: [my-key], tlsSecrets: [my-tls]}
  topics: {restricted: true, allowed: [my-topic]}
callers: {mode: authenticated, audience: my-audience, cacheSeconds: 78}
customer: {serviceAccount: my-caller}
plans:
  my-plan:
    resourceQuota: {hard: {pods: 7}}
    limitRange: {limits: [{type: Container, max: {cpu: 2}}]}
    requestsPerSecond: 1.5
    burst: 3
    concurrentCalls: 4
usage: {enabled: true, intervalSeconds: 79, url: "https://billing.example.com/events", tokenSecret: my-token}
archives: {keys: false, isolate: true}
monitoring:
  podMonitor: {enabled: true, labels: {release: my-monitor}, port: 8080}
  prometheusRule: {enabled: true, labels: {release: my-rule}}
