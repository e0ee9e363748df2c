# Where Fission runs. It must exist, and is never a tenant.
fissionNamespace: fission

# The label that makes a namespace a tenant. Every role follows it.
# After changing it, see removal.confirmedLabel.
tenantLabel:
  key: fission.io/managed
  value: "true"

# Each role's ServiceAccount: in each tenant for fetcher and builder, in
# fissionNamespace for the rest. Roles may share one. A disabled role gets nothing.
roles:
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
  # After a change of tenantLabel, namespaces that have only the old label keep their
  # pods and rights until this names the new label, as KEY=VALUE.
  confirmedLabel: ""

# Install even if the cluster has no ValidatingAdmissionPolicy (Kubernetes 1.30
# has). The provisioner can then give itself a tenant's rights in any namespace.
allowUnguarded: false

# What each tenant gets besides its rights. values-isolation.yaml turns it all on.
isolation:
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
  references:
    # A tenant's Fission objects may name only its own namespace, and these.
    enabled: true
    sharedNamespaces: []
  routes:
    # any: no limit.
    # prefix: a tenant's paths are under <pathPrefix><namespace>.
    # host: a tenant's host is <namespace><hostSuffix>.
    mode: any
    pathPrefix: /
    hostSuffix: ""

# Both need the Prometheus Operator. Their labels are for your Prometheus to select them by.
monitoring:
  podMonitor:
    enabled: false
    labels: {}
    # The port of NSWATCH_STATUS_ADDR.
    port: 8079
  prometheusRule:
    enabled: false
    labels: {}
