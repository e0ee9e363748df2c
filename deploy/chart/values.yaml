# Never set this. It tells the chart whether Helm took its defaults from an older chart.
valuesFormat: 3

# Where Fission runs. It must exist, and is never a tenant.
fissionNamespace: fission

# The release of Fission whose rights the roles get, such as v1.27. If empty, it is the one that
# is installed as Helm runs, or else every release. `helm template` needs it.
# Raise it before you upgrade Fission.
fissionVersion: ""

# The label that makes a namespace a tenant. Every role follows it.
# After changing it, see removal.confirmedLabel.
tenantLabel:
  key: fission.io/managed
  value: "true"

# Each role's ServiceAccount: in each tenant for fetcher and builder, in
# fissionNamespace for the rest. Roles may share one. A disabled role gets nothing.
roles:
  # Stock Fission fixes these two names. Change them only for a fork that has.
  fetcher: {enabled: true, serviceAccount: fission-fetcher}
  builder: {enabled: true, serviceAccount: fission-builder}
  executor: {enabled: true, serviceAccount: fission-executor}
  buildermgr: {enabled: true, serviceAccount: fission-buildermgr}
  router: {enabled: true, serviceAccount: fission-router}
  timer: {enabled: true, serviceAccount: fission-timer}
  kubewatcher: {enabled: true, serviceAccount: fission-kubewatcher}
  kafka: {enabled: true, serviceAccount: fission-kafka}
  keda: {enabled: true, serviceAccount: fission-keda}
  canaryconfig: {enabled: true, serviceAccount: fission-canaryconfig}
  logger: {enabled: true, serviceAccount: fission-fluentbit}
  storagesvc: {enabled: true, serviceAccount: fission-storagesvc}
  # From Fission v1.26, whose chart leaves it out by default too.
  mcp: {enabled: false, serviceAccount: fission-mcp}

informers:
  # cluster: each role may list and watch, everywhere, what its informers read.
  # namespaced: only in tenants, at the cost of a watch for each.
  mode: cluster

provisioner:
  # executor: the executor's account provisions tenants.
  # separate: `nswatch provision` does, under the account below.
  # none: another tool grants the rights.
  mode: executor
  # The rest is for the mode "separate".
  serviceAccount: nswatch-provisioner
  # An image with the nswatch command on its PATH. If empty, there is no Deployment.
  image: ""
  imagePullSecrets: []
  replicas: 1
  resources: {}
  nodeSelector: {}
  tolerations: []

removal:
  # What Fission's roles do with a namespace that loses the label.
  # dispatch-remove: once the label goes, the executor may only delete there.
  # track-only: it keeps its rights there, and goes on serving.
  strategy: dispatch-remove
  # Under dispatch-remove, how long a former tenant keeps its RoleBindings.
  revokeAfterSeconds: 30
  # The longest grace period of the pods that Fission makes in a tenant.
  stopSeconds: 40
  # After a change of tenantLabel, namespaces that have only the old label keep their
  # pods and rights until this names the new label, as KEY=VALUE.
  confirmedLabel: ""

# Install even if the cluster has no ValidatingAdmissionPolicy (Kubernetes 1.30
# has). The provisioner can then give itself a tenant's rights in any namespace.
allowUnguarded: false

# What each tenant gets besides its rights.
isolation:
  # These confine the pods that Fission makes, and no other pod in the namespace.
  fissionPods:
    # An object may ask only for a pod that cannot take over its node.
    baseline: true
    # The pods cannot reach another namespace's functions, Fission's private ports or link-local addresses.
    networkPolicy: true
    # More NetworkPolicyIngressRules and NetworkPolicyEgressRules.
    extraIngress: []
    extraEgress: []
  # The rest holds for every pod in the namespace. values-isolation.yaml turns it all on.
  # The Pod Security level to enforce: baseline, or "" for none.
  podSecurity: ""
  networkPolicy:
    # Admit traffic only from the tenant itself and from Fission's components.
    enabled: false
    # More NetworkPolicyIngressRules, as for a metrics scraper.
    extraIngress: []
    # NetworkPolicyEgressRules. With none, egress is not limited.
    egress: []
  # A ResourceQuotaSpec. One on cpu or memory needs defaults in limitRange.
  resourceQuota: {}
  # A LimitRangeSpec.
  limitRange: {}

# For clusters whose admission webhooks take part in the provisioner's writes to a Namespace.
namespaceWebhooks:
  # Grant Rancher's right updatepsa, without which it refuses isolation.podSecurity.
  rancher: false
  # The keys that a mutating webhook sets. The guard refuses a change to any other.
  labels: []
  annotations: []

betweenTenants:
  # Never serve an object that breaks these rules, however it got there. Otherwise it is only reported.
  enforce: true
  references:
    # A tenant's Fission objects may name only its own namespace, and these.
    enabled: true
    sharedNamespaces: []
  routes:
    # owned: a route may not overlap another namespace's that is serving.
    # any: no limit.
    # prefix: a tenant's paths are under <pathPrefix><namespace>.
    # host: a tenant's host is <namespace><hostSuffix>.
    mode: owned
    pathPrefix: /
    hostSuffix: ""
  # Two allow-lists. In an entry, {namespace} is the tenant's name and a last * matches any rest.
  # "{namespace}-*" would let the tenant a match the names of a-b. "{namespace}.*" does not.
  ingress:
    # An HTTPTrigger's Ingress may have only these annotation keys and TLS Secrets.
    restricted: true
    annotations: []
    tlsSecrets: ["{namespace}.*"]
  topics:
    # A message queue trigger may name only these topics.
    restricted: true
    allowed: ["{namespace}.*"]
  images:
    # The prefixes of Fission's packageRegistry, from v1.26. Under each, a tenant may name only its
    # own images. Those of the Fission that is installed as Helm runs are added.
    registries: []

# For each tenant. An object that is stored already keeps working.
limits:
  objects:
    canaryconfigs: 200
    environments: 100
    functions: 2000
    httptriggers: 2000
    kuberneteswatchtriggers: 100
    messagequeuetriggers: 200
    packages: 3000
    timetriggers: 500
    # Of any workload, since a quota cannot tell Fission's pods from others.
    pods: 2000
  # The size of one object. A Package may hold two archives of under 256 KiB.
  objectKiB: 128
  packageKiB: 1024
  # The pods that one object may keep running, and those that it may scale to.
  minPods: 100
  maxPods: 1000
  # After this long, a build fails.
  buildSeconds: 1800
  # A Valkey or Redis in which all routers count calls together. With none, each counts by itself.
  store:
    # redis://[USER@]HOST[:PORT][/DATABASE], or rediss:// for TLS.
    url: ""
    # Secrets in fissionNamespace, with the key "password" and the key "ca.crt".
    passwordSecret: ""
    caSecret: ""

callers:
  # anyone: the router admits every call.
  # authenticated: a call needs a token whose owner has the right `invoke` on the function.
  mode: anyone
  # The audience that a token must have. Never the API server's own.
  audience: nswatch
  # How long the router remembers that a token and its right were good.
  cacheSeconds: 30

customer:
  # The account for which the ClusterRole nswatch-customer may make tokens. Each tenant gets it,
  # with the right to invoke that tenant's functions.
  serviceAccount: fission-caller

idle:
  # After this long with no call or build, a tenant's pools and builders get no pods until
  # they are needed again. With 0 they always run.
  parkAfterSeconds: 0

# The namespace label nswatch.fission.io/plan=NAME picks one. Each field is optional.
#   NAME:
#     resourceQuota: {}      # in place of isolation.resourceQuota
#     limitRange: {}         # in place of isolation.limitRange
#     requestsPerSecond: 10  # these three count in each router, or in limits.store
#     burst: 20
#     concurrentCalls: 5
#     parkAfterSeconds: 300  # in place of idle.parkAfterSeconds
#     concurrentBuilds: 1    # further builds wait
#     storage: 1Gi           # for all its archives
plans: {}

usage:
  # Count each function's calls, time and bytes and, with a URL, pods, builds and storage.
  enabled: false
  # How much time one usage record covers.
  intervalSeconds: 10
  # Where the router posts billing events, as CloudEvents. With none, there are only metrics.
  url: ""
  # A Secret in fissionNamespace. Its key "token" is sent to the URL as a bearer token.
  tokenSecret: ""

archives:
  # Give each tenant a key of its own for Fission's internalAuth (from v1.23).
  keys: true
  # Keep tenants from each other's archives even where no key proves who asks.
  isolate: true
  # How long the archives of a deleted tenant are kept, so that it can be restored.
  keepSeconds: 604800

# The labels of each are for your Prometheus or Grafana to select it by.
monitoring:
  # A ConfigMap with a dashboard of one tenant, for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {}
  # These two need the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}
    # The port of NSWATCH_STATUS_ADDR.
    port: 8079
  prometheusRule:
    enabled: false
    labels: {}
