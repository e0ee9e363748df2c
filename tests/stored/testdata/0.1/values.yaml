# Every value of the chart 0.1.
fissionNamespace: faas
tenantLabel: {key: example.com/tenant, value: "yes"}
roles:
  fetcher: {enabled: true, serviceAccount: my-fetcher}
  builder: {enabled: true, serviceAccount: my-builder}
  executor: {enabled: true, serviceAccount: my-executor}
  buildermgr: {enabled: true, serviceAccount: my-buildermgr}
  router: {enabled: true, serviceAccount: my-router}
  timer: {enabled: true, serviceAccount: my-timer}
  kubewatcher: {enabled: true, serviceAccount: my-kubewatcher}
  kafka: {enabled: true, serviceAccount: my-kafka}
  keda: {enabled: true, serviceAccount: my-keda}
  canaryconfig: {enabled: true, serviceAccount: my-canaryconfig}
  logger: {enabled: true, serviceAccount: my-logger}
  storagesvc: {enabled: true, serviceAccount: my-storagesvc}
informers: {mode: namespaced}
provisioner:
  mode: separate
  serviceAccount: my-provisioner
  image: my-image
  imagePullSecrets: [{name: my-pull-secret}]
  replicas: 3
  resources: {requests: {memory: 33Mi}}
  nodeSelector: {pool: my-pool}
  tolerations: [{key: my-taint, operator: Exists}]
removal: {strategy: track-only, revokeAfterSeconds: 77}
allowUnguarded: true
isolation:
  podSecurity: baseline
  networkPolicy:
    enabled: true
    extraIngress: [{from: [{podSelector: {matchLabels: {app: my-scraper}}}]}]
    egress: [{to: [{podSelector: {matchLabels: {app: my-database}}}]}]
  resourceQuota:
    hard: {pods: 50, requests.memory: 16Gi}
    scopes: [NotTerminating]
    scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [my-priority]}]}
  limitRange:
    limits:
      - type: Container
        default: {memory: 512Mi}
        defaultRequest: {memory: 64Mi}
        min: {memory: 1Mi}
        max: {memory: 3Gi}
        maxLimitRequestRatio: {memory: 16}
betweenTenants:
  references: {enabled: true, sharedNamespaces: [my-shared]}
  routes: {mode: host, pathPrefix: /my-prefix/, hostSuffix: .fn.example.com}
