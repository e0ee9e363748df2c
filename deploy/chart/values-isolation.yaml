# A starting point for tenants who are strangers: helm install --values values-isolation.yaml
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
