# For selling Fission to strangers: helm install --values values-layer3.yaml
# It stands alone, and begins with all of values-isolation.yaml.
isolation:
  podSecurity: baseline
  networkPolicy:
    enabled: true
  resourceQuota:
    hard:
      pods: "50"
      requests.cpu: "8"
      requests.memory: 16Gi
      limits.cpu: "100"
      limits.memory: 50Gi
  # Fission's containers set no limits, and a quota admits none without them.
  limitRange:
    limits:
      - type: Container
        defaultRequest: {cpu: 50m, memory: 64Mi}
        default: {cpu: "1", memory: 512Mi}

betweenTenants:
  routes:
    mode: prefix

callers:
  mode: authenticated

idle:
  parkAfterSeconds: 900

# Examples. A tenant with no plan has the quota above, and no limit on calls.
plans:
  small:
    resourceQuota:
      hard:
        pods: "10"
        requests.cpu: "2"
        requests.memory: 4Gi
        limits.cpu: "20"
        limits.memory: 10Gi
    requestsPerSecond: 20
    burst: 40
    concurrentCalls: 10
    concurrentBuilds: 2
    storage: 1Gi
  large:
    requestsPerSecond: 500
    burst: 1000
    concurrentCalls: 200

# Set usage.url to receive billing events. Without it there are only metrics.
usage:
  enabled: true
