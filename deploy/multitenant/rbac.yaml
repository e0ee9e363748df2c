# Rendered from deploy/chart by tools/render-rbac. Do not edit. It is for Fission v1.22 to v1.24, on Kubernetes 1.30 or later.
---
# Source: nswatch/templates/profile.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: nswatch
  namespace: "fission"
  labels:
    app.kubernetes.io/part-of: nswatch
data:
  profile.json: |
    {
      "bindings": [
        {
          "inTenant": true,
          "role": "builder",
          "serviceAccount": "fission-builder"
        },
        {
          "role": "buildermgr",
          "serviceAccount": "fission-buildermgr"
        },
        {
          "role": "canaryconfig",
          "serviceAccount": "fission-canaryconfig"
        },
        {
          "role": "executor",
          "serviceAccount": "fission-executor"
        },
        {
          "inTenant": true,
          "role": "fetcher",
          "serviceAccount": "fission-fetcher"
        },
        {
          "role": "kafka",
          "serviceAccount": "fission-kafka"
        },
        {
          "role": "keda",
          "serviceAccount": "fission-keda"
        },
        {
          "role": "kubewatcher",
          "serviceAccount": "fission-kubewatcher"
        },
        {
          "role": "logger",
          "serviceAccount": "fission-fluentbit"
        },
        {
          "role": "router",
          "serviceAccount": "fission-router"
        },
        {
          "role": "timer",
          "serviceAccount": "fission-timer"
        }
      ],
      "fissionNamespace": "fission",
      "revokeAfterSeconds": 30,
      "version": 1
    }
  settings.json: |
    {
      "archives": {
        "isolate": true,
        "keepSeconds": 604800,
        "keys": true
      },
      "betweenTenants": {
        "baselinePods": true,
        "enforce": true,
        "images": {
          "registries": []
        },
        "ingress": {
          "annotations": [],
          "restricted": true,
          "tlsSecrets": [
            "{namespace}.*"
          ]
        },
        "references": {
          "enabled": true,
          "sharedNamespaces": []
        },
        "routes": {
          "hostSuffix": "",
          "mode": "owned",
          "pathPrefix": "/"
        },
        "topics": {
          "allowed": [
            "{namespace}.*"
          ],
          "restricted": true
        }
      },
      "callers": {
        "audience": "nswatch",
        "cacheSeconds": 30,
        "mode": "anyone"
      },
      "confirmedSelector": "",
      "customer": {
        "serviceAccount": "fission-caller"
      },
      "fissionPods": {
        "apiServerPorts": [],
        "baseline": true,
        "extraEgress": [],
        "extraIngress": [],
        "networkPolicy": true
      },
      "fissionRelease": 24,
      "idle": {
        "parkAfterSeconds": 0
      },
      "limits": {
        "buildSeconds": 1800,
        "maxPods": 1000,
        "minPods": 100,
        "objectKiB": 128,
        "objects": {
          "canaryconfigs": 200,
          "environments": 100,
          "functions": 2000,
          "httptriggers": 2000,
          "kuberneteswatchtriggers": 100,
          "messagequeuetriggers": 200,
          "packages": 3000,
          "pods": 2000,
          "timetriggers": 500
        },
        "packageKiB": 1024,
        "store": {
          "caSecret": "",
          "passwordSecret": "",
          "url": ""
        }
      },
      "plans": {},
      "previousSelectors": [],
      "provisioner": "executor",
      "removal": "dispatch-remove",
      "routes": {
        "hostSuffix": "",
        "mode": "owned",
        "pathPrefix": "/"
      },
      "selector": "fission.io/managed=true",
      "stopSeconds": 40,
      "usage": {
        "enabled": false,
        "intervalSeconds": 10,
        "tokenSecret": "",
        "url": ""
      },
      "version": 2
    }
---
# Source: nswatch/templates/archives.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-keys
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  # The master, which Fission gives these roles already, and the keys derived from it.
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["list","watch"]
    resourceNames: ["fission-internal-auth"]
---
# Source: nswatch/templates/archives.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-write-keys
  labels:
    app.kubernetes.io/part-of: nswatch
# RBAC cannot limit a creation to one name. The guard does.
rules:
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["create"]
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["get","update"]
    resourceNames: ["fission-internal-auth"]
---
# Source: nswatch/templates/archives.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-addresses
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  # Where requests are not signed, a pod's address says whose they are.
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/calls.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-review-callers
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  # A customer's upload has a token, even where calls need none.
  - apiGroups: ["authentication.k8s.io"]
    resources: ["tokenreviews"]
    verbs: ["create"]
  - apiGroups: ["authorization.k8s.io"]
    resources: ["subjectaccessreviews"]
    verbs: ["create"]
  - nonResourceURLs: ["/openid/v1/jwks"]
    verbs: ["get"]
---
# Source: nswatch/templates/calls.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-sources
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  # Where a call to /fission-function/ is not signed, a pod's address says whose it is.
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/customer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-customer
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["canaryconfigs","environments","functions","httptriggers","kuberneteswatchtriggers","messagequeuetriggers","packages","timetriggers"]
    verbs: ["get","list","watch","create","update","patch","delete","deletecollection"]
  # Its functions can read these anyway. Only the guard keeps a writer from our Secret.
  - apiGroups: [""]
    resources: ["configmaps","secrets"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: [""]
    resources: ["events","limitranges","pods","resourcequotas"]
    verbs: ["get","list","watch"]
  # Through a RoleBinding, namespaces means the tenant's own.
  - apiGroups: [""]
    resources: ["namespaces","pods/log"]
    verbs: ["get"]
  - apiGroups: [""]
    resources: ["serviceaccounts/token"]
    verbs: ["create"]
    resourceNames: ["fission-caller"]
  # Opens nothing. It lets the guard see who is a customer.
  - apiGroups: ["nswatch.fission.io"]
    resources: ["tenants"]
    verbs: ["use"]
---
# Source: nswatch/templates/customer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-caller
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["functions"]
    verbs: ["invoke"]
---
# Source: nswatch/templates/marker.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-installed
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: "Delete=false,Prune=false"}
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["nswatch.fission.io"]
    resources: ["settings"]
    verbs: ["read","enforce"]
---
# Source: nswatch/templates/provisioner.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-provisioner
  labels:
    app.kubernetes.io/part-of: nswatch
# RBAC cannot say "in labelled namespaces only". The guard does.
rules:
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["get","list","watch"]
  - apiGroups: [""]
    resources: ["serviceaccounts"]
    verbs: ["get","list","watch","create"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["rolebindings"]
    verbs: ["get","list","watch","create","update","delete"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["clusterroles"]
    verbs: ["bind"]
    # Disabled roles too, since an empty list would mean every ClusterRole.
    resourceNames:
      - nswatch-tenant-caller
      - nswatch-tenant-builder
      - nswatch-tenant-buildermgr
      - nswatch-tenant-canaryconfig
      - nswatch-tenant-executor
      - nswatch-tenant-fetcher
      - nswatch-tenant-kafka
      - nswatch-tenant-keda
      - nswatch-tenant-kubewatcher
      - nswatch-tenant-logger
      - nswatch-tenant-mcp
      - nswatch-tenant-router
      - nswatch-tenant-timer
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    verbs: ["list","watch","create"]
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    verbs: ["get","update"]
    resourceNames: ["nswatch-to-functions","nswatch-to-builders","nswatch-from-functions","nswatch-from-builders","nswatch-to-router","nswatch-to-storagesvc","nswatch-to-webhook","nswatch-to-mcp","nswatch-to-other-roles"]
  # For a static namespace that loses the label.
  - apiGroups: ["networking.k8s.io"]
    resources: ["networkpolicies"]
    verbs: ["delete"]
    resourceNames: ["nswatch-from-functions","nswatch-from-builders"]
  - apiGroups: [""]
    resources: ["resourcequotas"]
    verbs: ["list","watch","create"]
  - apiGroups: [""]
    resources: ["resourcequotas"]
    verbs: ["get","update"]
    resourceNames: ["nswatch-objects"]
  # For a static namespace that loses the label.
  - apiGroups: [""]
    resources: ["resourcequotas"]
    verbs: ["delete"]
    resourceNames: ["nswatch-objects"]
  - apiGroups: [""]
    resources: ["resourcequotas/status"]
    verbs: ["update"]
    resourceNames: ["nswatch-objects"]
---
# Source: nswatch/templates/provisioner.yaml
# Apart from the role above, so that an upgrade can bind it after its guard is written.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-report
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: [""]
    resources: ["namespaces/status"]
    verbs: ["patch"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-builder
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["packages"]
    verbs: ["get"]
  - apiGroups: [""]
    resources: ["configmaps","secrets"]
    verbs: ["get"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-buildermgr
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["environments","functions","packages"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["fission.io"]
    resources: ["functions/status"]
    verbs: ["get","update","patch"]
  - apiGroups: [""]
    resources: ["pods","services"]
    verbs: ["get","list","watch","create","patch","delete"]
  - apiGroups: [""]
    resources: ["configmaps","secrets"]
    verbs: ["get","list","watch"]
  - apiGroups: ["apps"]
    resources: ["deployments"]
    verbs: ["list","create","delete"]
  - apiGroups: ["apps"]
    resources: ["replicasets"]
    verbs: ["list","delete"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create","patch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-buildermgr
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list","watch"]
  - apiGroups: ["fission.io"]
    resources: ["environments","packages"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-accounts-buildermgr
  labels:
    app.kubernetes.io/part-of: nswatch
# When this account is made anew, the role replaces the pods that hold its old token.
rules:
  - apiGroups: [""]
    resources: ["serviceaccounts"]
    verbs: ["list","watch"]
    resourceNames: ["fission-builder"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-canaryconfig
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["canaryconfigs","httptriggers"]
    verbs: ["get","list","watch","update"]
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["get","list","watch"]
  - apiGroups: [""]
    resources: ["services"]
    verbs: ["list"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create","patch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-canaryconfig
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: ["fission.io"]
    resources: ["canaryconfigs"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-executor
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["environments","functions","packages"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["fission.io"]
    resources: ["functions/status"]
    verbs: ["get","update","patch"]
  - apiGroups: [""]
    resources: ["pods","services"]
    verbs: ["get","list","watch","create","patch","delete"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["get","list","watch","create","patch"]
  - apiGroups: [""]
    resources: ["configmaps","secrets"]
    verbs: ["get","list","watch"]
  - apiGroups: ["apps"]
    resources: ["deployments","deployments/scale","replicasets"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["autoscaling"]
    resources: ["horizontalpodautoscalers"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["metrics.k8s.io"]
    resources: ["pods"]
    verbs: ["get","list"]
  # Opens nothing. It lets the guard see that this role is bound in a namespace.
  - apiGroups: ["nswatch.fission.io"]
    resources: ["tenants"]
    verbs: ["serve"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-executor
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: [""]
    resources: ["events","pods","services"]
    verbs: ["list","watch"]
  - apiGroups: ["apps"]
    resources: ["deployments","replicasets"]
    verbs: ["list","watch"]
  - apiGroups: ["fission.io"]
    resources: ["environments","functions"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-accounts-executor
  labels:
    app.kubernetes.io/part-of: nswatch
# When this account is made anew, the role replaces the pods that hold its old token.
rules:
  - apiGroups: [""]
    resources: ["serviceaccounts"]
    verbs: ["list","watch"]
    resourceNames: ["fission-fetcher"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-fetcher
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["packages"]
    verbs: ["get"]
  - apiGroups: [""]
    resources: ["configmaps","pods","secrets"]
    verbs: ["get"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["get","list","watch","create","update","patch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-kafka
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["environments","functions","messagequeuetriggers","packages"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["fission.io"]
    resources: ["messagequeuetriggers/status"]
    verbs: ["get","update","patch"]
  - apiGroups: [""]
    resources: ["configmaps","events","pods","secrets","services"]
    verbs: ["get","list","watch","create","patch","delete"]
  - apiGroups: ["apps"]
    resources: ["deployments","deployments/scale","replicasets"]
    verbs: ["get","list","watch","create","update","patch","delete"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-kafka
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: ["fission.io"]
    resources: ["messagequeuetriggers"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-keda
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["environments","functions","messagequeuetriggers","packages"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["fission.io"]
    resources: ["messagequeuetriggers/status"]
    verbs: ["get","update","patch"]
  - apiGroups: [""]
    resources: ["pods","services"]
    verbs: ["get","list","watch","create","patch","delete"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["get","list","watch","create","patch"]
  - apiGroups: [""]
    resources: ["configmaps","secrets"]
    verbs: ["get"]
  - apiGroups: ["apps"]
    resources: ["deployments","deployments/scale","replicasets"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["keda.sh","keda.k8s.io"]
    resources: ["scaledjobs","scaledjobs/finalizers","scaledjobs/status","scaledobjects","triggerauthentications","triggerauthentications/status"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["metrics.k8s.io"]
    resources: ["pods"]
    verbs: ["get","list"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-keda
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: ["fission.io"]
    resources: ["messagequeuetriggers"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-kubewatcher
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["environments","functions","kuberneteswatchtriggers","packages"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["fission.io"]
    resources: ["kuberneteswatchtriggers/status"]
    verbs: ["get","update","patch"]
  - apiGroups: [""]
    resources: ["configmaps","events","pods","replicationcontrollers","secrets","services"]
    verbs: ["get","list","watch"]
  - apiGroups: ["batch"]
    resources: ["jobs"]
    verbs: ["get","list","watch"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create","patch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-kubewatcher
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: ["fission.io"]
    resources: ["kuberneteswatchtriggers"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-logger
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["get","list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-logger
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-router
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["environments","functions","httptriggers","packages"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["fission.io"]
    resources: ["httptriggers/status"]
    verbs: ["get","update","patch"]
  - apiGroups: ["networking.k8s.io"]
    resources: ["ingresses"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create","patch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-router
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: ["fission.io"]
    resources: ["functions","httptriggers"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-storagesvc
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: ["fission.io"]
    resources: ["packages"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-timer
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["fission.io"]
    resources: ["environments","functions","packages","timetriggers"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: ["fission.io"]
    resources: ["timetriggers/status"]
    verbs: ["get","update","patch"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create","patch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-timer
  labels:
    app.kubernetes.io/part-of: nswatch
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  - apiGroups: ["fission.io"]
    resources: ["timetriggers"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-watcher
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["get","list","watch"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["rolebindings"]
    verbs: ["list","watch"]
---
# Source: nswatch/templates/archives.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-keys
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-keys}
subjects:
  - {kind: ServiceAccount, name: "fission-buildermgr", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-storagesvc", namespace: "fission"}
---
# Source: nswatch/templates/archives.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-addresses
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-addresses}
subjects:
  - {kind: ServiceAccount, name: "fission-storagesvc", namespace: "fission"}
---
# Source: nswatch/templates/calls.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-review-callers
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-review-callers}
subjects:
  - {kind: ServiceAccount, name: "fission-router", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-storagesvc", namespace: "fission"}
---
# Source: nswatch/templates/calls.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-sources
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-sources}
subjects:
  - {kind: ServiceAccount, name: "fission-router", namespace: "fission"}
---
# Source: nswatch/templates/marker.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-installed
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: "Delete=false,Prune=false"}
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-installed}
subjects:
  - {kind: ServiceAccount, name: "fission-buildermgr", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-canaryconfig", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-fluentbit", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-kafka", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-keda", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-kubewatcher", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-router", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-storagesvc", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-timer", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-buildermgr
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-buildermgr}
subjects:
  - {kind: ServiceAccount, name: "fission-buildermgr", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-accounts-buildermgr
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-accounts-buildermgr}
subjects:
  - {kind: ServiceAccount, name: "fission-buildermgr", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-canaryconfig
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-canaryconfig}
subjects:
  - {kind: ServiceAccount, name: "fission-canaryconfig", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-executor
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-executor}
subjects:
  - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-accounts-executor
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-accounts-executor}
subjects:
  - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-kafka
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-kafka}
subjects:
  - {kind: ServiceAccount, name: "fission-kafka", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-keda
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-keda}
subjects:
  - {kind: ServiceAccount, name: "fission-keda", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-kubewatcher
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-kubewatcher}
subjects:
  - {kind: ServiceAccount, name: "fission-kubewatcher", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-logger
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-logger}
subjects:
  - {kind: ServiceAccount, name: "fission-fluentbit", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-router
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-router}
subjects:
  - {kind: ServiceAccount, name: "fission-router", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-storagesvc
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-storagesvc}
subjects:
  - {kind: ServiceAccount, name: "fission-storagesvc", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-timer
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-timer}
subjects:
  - {kind: ServiceAccount, name: "fission-timer", namespace: "fission"}
---
# Source: nswatch/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-watcher
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-watcher}
subjects:
  - {kind: ServiceAccount, name: "fission-buildermgr", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-canaryconfig", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-kafka", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-keda", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-kubewatcher", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-fluentbit", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-router", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-storagesvc", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-timer", namespace: "fission"}
---
# Source: nswatch/templates/calls.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatch-routes
  namespace: "fission"
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  # The record of who owns each route. The router creates it by an apply, which RBAC can hold to one name.
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: ["list","watch","create","patch"]
    resourceNames: ["nswatch-routes"]
---
# Source: nswatch/templates/fission-namespace.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatch-profile
  namespace: "fission"
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: ["get","list","watch"]
    resourceNames: ["nswatch"]
---
# Source: nswatch/templates/fission-namespace.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatch-announce
  namespace: "fission"
  labels:
    app.kubernetes.io/part-of: nswatch
# Never update: the guard takes that right for the sign of another grant.
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["create","patch"]
---
# Source: nswatch/templates/fission-namespace.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatch-announcements
  namespace: "fission"
  labels:
    app.kubernetes.io/part-of: nswatch
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["list","watch","delete"]
---
# Source: nswatch/templates/calls.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nswatch-routes
  namespace: "fission"
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nswatch-routes}
subjects:
  - {kind: ServiceAccount, name: "fission-router", namespace: "fission"}
---
# Source: nswatch/templates/fission-namespace.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nswatch-profile
  namespace: "fission"
  labels:
    app.kubernetes.io/part-of: nswatch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nswatch-profile}
subjects:
  - {kind: ServiceAccount, name: "fission-buildermgr", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-canaryconfig", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-fluentbit", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-kafka", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-keda", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-kubewatcher", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-router", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-storagesvc", namespace: "fission"}
  - {kind: ServiceAccount, name: "fission-timer", namespace: "fission"}
---
# Source: nswatch/templates/grant.yaml
# Helm installs policies after RBAC, but keeps the order within a List. So the
# guard comes first, and the grants that it confines last. Argo CD does the same by their sync wave.
apiVersion: v1
kind: List
metadata: {name: nswatch-grant}
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nswatch-guard
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [rolebindings], operations: [CREATE, UPDATE, DELETE]}
          - {apiGroups: [""], apiVersions: ["*"], resources: [serviceaccounts, limitranges], operations: [CREATE, UPDATE]}
          - {apiGroups: [""], apiVersions: ["*"], resources: [resourcequotas, resourcequotas/status], operations: [CREATE, UPDATE, DELETE]}
          - {apiGroups: [networking.k8s.io], apiVersions: ["*"], resources: [networkpolicies], operations: [CREATE, UPDATE, DELETE]}
      matchConditions:
        - name: provisioner
          expression: >-
            request.userInfo.username in ["system:serviceaccount:fission:fission-executor"]
      variables:
        - name: resource
          expression: request.resource.resource
        - name: deleting
          expression: request.operation == "DELETE"
        - name: name
          expression: >-
            (variables.deleting ? oldObject : object).metadata.name
        - name: subjects
          expression: >-
            {"nswatch-builder":"fission-builder","nswatch-buildermgr":"fission-buildermgr","nswatch-caller":"fission-caller","nswatch-canaryconfig":"fission-canaryconfig","nswatch-executor":"fission-executor","nswatch-fetcher":"fission-fetcher","nswatch-kafka":"fission-kafka","nswatch-keda":"fission-keda","nswatch-kubewatcher":"fission-kubewatcher","nswatch-logger":"fission-fluentbit","nswatch-router":"fission-router","nswatch-timer":"fission-timer"}
        - name: reserved
          expression: >-
            namespaceObject.metadata.name.startsWith("kube-") || namespaceObject.metadata.name == "fission"
        - name: labelled
          expression: >-
            namespaceObject.metadata.?labels[?"fission.io/managed"] == optional.of("true")
        - name: revoking
          expression: >-
            variables.deleting && variables.name.startsWith("nswatch-") &&
            oldObject.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "nswatch"
        # At start, stock Fission gives the fetcher and builder of each static namespace an
        # account and a Role. This chart never grants the right to create Roles, so that
        # right marks the namespaces where another grant already allows this.
        - name: stock
          expression: >-
            request.operation == "CREATE" && !request.namespace.startsWith("kube-") &&
            (variables.resource == "serviceaccounts"
              ? variables.name in ["fission-fetcher", "fission-builder"]
              : variables.resource == "rolebindings" && object.roleRef.kind == "Role" && has(object.subjects) &&
                object.subjects.all(s, s.kind == "ServiceAccount" && s.name in ["fission-fetcher", "fission-builder"] &&
                  s.?namespace.orValue("") == request.namespace)) &&
            authorizer.group("rbac.authorization.k8s.io").resource("roles").namespace(request.namespace).check("create").allowed()
        # Outside tenants, a policy may only say who reaches Fission's own pods, and only where those can run.
        - name: home
          expression: >-
            request.namespace == "fission"
        - name: closing
          expression: >-
            variables.resource == "networkpolicies" && !variables.deleting && !request.namespace.startsWith("kube-") &&
            object.spec.?policyTypes.orValue([]) == ["Ingress"] &&
            (variables.name in ["nswatch-to-router","nswatch-to-storagesvc","nswatch-to-webhook","nswatch-to-mcp","nswatch-to-other-roles"]
              ? variables.home && object.spec.?podSelector.?matchExpressions.orValue([]).exists(e, e.key == "svc" && e.operator == "In")
              : variables.name in ["nswatch-to-functions","nswatch-to-builders"] &&
                object.spec.?podSelector.?matchExpressions.orValue([]).exists(e, e.key == "executorType" && e.operator == "Exists" ||
                  e.key == "owner" && e.operator == "In" && e.values == ["buildermgr"]) &&
                (variables.home || authorizer.serviceAccount("fission", "fission-executor")
                  .group("apps").resource("deployments").namespace(request.namespace).check("create").allowed()))
      validations:
        - reason: Forbidden
          message: the provisioner may not write in kube-* or in Fission's own namespace
          expression: >-
            !variables.reserved || variables.stock || variables.closing
        - reason: Forbidden
          message: the provisioner may write only in a namespace labelled fission.io/managed=true
          expression: >-
            variables.labelled || variables.revoking || variables.stock || variables.closing
        - reason: Forbidden
          message: the provisioner may not write an object of this name
          expression: >-
            (variables.resource == "rolebindings"
              ? variables.name in variables.subjects || variables.revoking
              : variables.resource == "serviceaccounts"
                ? request.operation == "CREATE" && variables.name in ["fission-caller","fission-builder","fission-fetcher"]
                : variables.name in {"limitranges":["nswatch"],"networkpolicies":["nswatch","nswatch-to-functions","nswatch-to-builders","nswatch-from-functions","nswatch-from-builders"],"resourcequotas":["nswatch","nswatch-objects"]}[variables.resource] && !(variables.deleting && variables.labelled)) ||
            variables.stock || variables.closing
        - reason: Forbidden
          message: the RoleBinding nswatch-ROLE must bind the ClusterRole nswatch-tenant-ROLE to that role's ServiceAccount alone
          expression: >-
            variables.resource != "rolebindings" || variables.deleting || !(variables.name in variables.subjects) ||
            (object.roleRef.kind == "ClusterRole" &&
              object.roleRef.name == "nswatch-tenant-" + variables.name.substring(8) &&
              has(object.subjects) && size(object.subjects) == 1 &&
              object.subjects[0].kind == "ServiceAccount" &&
              object.subjects[0].name == variables.subjects[variables.name] &&
              object.subjects[0].?namespace.orValue("") ==
                (variables.name in ["nswatch-caller","nswatch-builder","nswatch-fetcher"] ? request.namespace : "fission"))
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nswatch-guard
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      policyName: nswatch-guard
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nswatch-guard-namespaces
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces], operations: [UPDATE]}
      matchConditions:
        - name: provisioner
          expression: >-
            request.userInfo.username in ["system:serviceaccount:fission:fission-executor"]
      variables:
        - name: reserved
          expression: >-
            oldObject.metadata.name.startsWith("kube-") || oldObject.metadata.name == "fission"
        - name: labelled
          expression: >-
            oldObject.metadata.?labels[?"fission.io/managed"] == optional.of("true")
        - name: labels
          expression: >-
            (object.metadata.?labels.orValue({}).filter(key, object.metadata.labels[?key] != oldObject.metadata.?labels[?key]) +
            oldObject.metadata.?labels.orValue({}).filter(key, !object.metadata.?labels[?key].hasValue()))
            .filter(key, !(key in ["pod-security.kubernetes.io/enforce"]))
        - name: annotations
          expression: >-
            (object.metadata.?annotations.orValue({}).filter(key, object.metadata.annotations[?key] != oldObject.metadata.?annotations[?key]) +
            oldObject.metadata.?annotations.orValue({}).filter(key, !object.metadata.?annotations[?key].hasValue()))
            .filter(key, !(key in []))
      validations:
        - reason: Forbidden
          message: the provisioner may not write in kube-* or in Fission's own namespace
          expression: >-
            !variables.reserved
        - reason: Forbidden
          message: the provisioner may write only in a namespace labelled fission.io/managed=true
          expression: variables.labelled
        - reason: Forbidden
          message: the provisioner may not lower a namespace's Pod Security level
          expression: >-
            oldObject.metadata.?labels[?"pod-security.kubernetes.io/enforce"] != optional.of("restricted")
        - reason: Forbidden
          message: the provisioner may change nothing on a namespace but its Pod Security level, to the profile's
          expression: >-
            object.metadata.?labels[?"pod-security.kubernetes.io/enforce"] == optional.of("")
        # An owner reference would let the garbage collector delete the namespace.
        - reason: Forbidden
          message: the provisioner may change nothing on a namespace but its Pod Security level, to the profile's
          expression: >-
            object.metadata.?finalizers == oldObject.metadata.?finalizers &&
            object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
            object.metadata.?generateName == oldObject.metadata.?generateName
        - reason: Forbidden
          message: the provisioner may change nothing on a namespace but its Pod Security level, to the profile's
          messageExpression: >-
            "the provisioner may change nothing on a namespace but its Pod Security level, to the profile's" + "; if a webhook made this change, list " + string(variables.labels[0]) + " in the nswatch chart's namespaceWebhooks.labels"
          expression: size(variables.labels) == 0
        - reason: Forbidden
          message: the provisioner may change nothing on a namespace but its Pod Security level, to the profile's
          messageExpression: >-
            "the provisioner may change nothing on a namespace but its Pod Security level, to the profile's" + "; if a webhook made this change, list " + string(variables.annotations[0]) + " in the nswatch chart's namespaceWebhooks.annotations"
          expression: size(variables.annotations) == 0
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nswatch-guard-namespaces
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      policyName: nswatch-guard-namespaces
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nswatch-guard-status
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces/status], operations: [UPDATE]}
      matchConditions:
        - name: provisioner
          expression: >-
            request.userInfo.username in ["system:serviceaccount:fission:fission-executor"]
      variables:
        - name: reserved
          expression: >-
            oldObject.metadata.name.startsWith("kube-") || oldObject.metadata.name == "fission"
        - name: labelled
          expression: >-
            oldObject.metadata.?labels[?"fission.io/managed"] == optional.of("true")
        - name: labels
          expression: >-
            (object.metadata.?labels.orValue({}).filter(key, object.metadata.labels[?key] != oldObject.metadata.?labels[?key]) +
            oldObject.metadata.?labels.orValue({}).filter(key, !object.metadata.?labels[?key].hasValue()))
            .filter(key, !(key in []))
        - name: annotations
          expression: >-
            (object.metadata.?annotations.orValue({}).filter(key, object.metadata.annotations[?key] != oldObject.metadata.?annotations[?key]) +
            oldObject.metadata.?annotations.orValue({}).filter(key, !object.metadata.?annotations[?key].hasValue()))
            .filter(key, !(key in []))
        - name: before
          expression: oldObject.?status.?conditions.orValue([])
        - name: after
          expression: object.?status.?conditions.orValue([])
      validations:
        - reason: Forbidden
          message: the provisioner may not write in kube-* or in Fission's own namespace
          expression: >-
            !variables.reserved
        - reason: Forbidden
          message: outside a namespace labelled fission.io/managed=true, the provisioner may only turn an existing condition FissionServed to False
          expression: >-
            variables.labelled ||
            variables.before.exists(c, c.type == "FissionServed") &&
            variables.after.filter(c, c.type == "FissionServed").map(c, c.status) == ["False"]
        - reason: Forbidden
          message: the provisioner may change nothing in a namespace's status but the condition FissionServed
          expression: >-
            object.?status.?phase == oldObject.?status.?phase &&
            variables.after.filter(c, c.type != "FissionServed") == variables.before.filter(c, c.type != "FissionServed")
        # An owner reference would let the garbage collector delete the namespace.
        - reason: Forbidden
          message: the provisioner may change nothing in a namespace's status but the condition FissionServed
          expression: >-
            object.metadata.?finalizers == oldObject.metadata.?finalizers &&
            object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
            object.metadata.?generateName == oldObject.metadata.?generateName
        - reason: Forbidden
          message: the provisioner may change nothing in a namespace's status but the condition FissionServed
          messageExpression: >-
            "the provisioner may change nothing in a namespace's status but the condition FissionServed" + "; if a webhook made this change, list " + string(variables.labels[0]) + " in the nswatch chart's namespaceWebhooks.labels"
          expression: size(variables.labels) == 0
        - reason: Forbidden
          message: the provisioner may change nothing in a namespace's status but the condition FissionServed
          messageExpression: >-
            "the provisioner may change nothing in a namespace's status but the condition FissionServed" + "; if a webhook made this change, list " + string(variables.annotations[0]) + " in the nswatch chart's namespaceWebhooks.annotations"
          expression: size(variables.annotations) == 0
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nswatch-guard-status
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      policyName: nswatch-guard-status
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nswatch-guard-events
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      failurePolicy: Fail
      matchConstraints:
        # This chart grants nothing on events.k8s.io.
        matchPolicy: Exact
        resourceRules:
          - {apiGroups: [""], apiVersions: ["*"], resources: [events], operations: [CREATE]}
      matchConditions:
        - name: provisioner
          expression: >-
            request.userInfo.username in ["system:serviceaccount:fission:fission-executor"]
      variables:
        - name: reserved
          expression: >-
            namespaceObject.metadata.name.startsWith("kube-") || namespaceObject.metadata.name == "fission"
        - name: labelled
          expression: >-
            namespaceObject.metadata.?labels[?"fission.io/managed"] == optional.of("true")
      validations:
        # An event recorder also needs to patch, which the cluster-wide grant leaves out.
        - reason: Forbidden
          message: the provisioner may record an Event only in a namespace labelled fission.io/managed=true, and not in kube-* or in Fission's own namespace
          expression: >-
            variables.labelled && !variables.reserved ||
            authorizer.group("").resource("events").namespace(request.namespace).check("patch").allowed()
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nswatch-guard-events
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      policyName: nswatch-guard-events
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nswatch-guard-leases
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      failurePolicy: Fail
      matchConstraints:
        # Nodes renew their Leases all the time, in another namespace.
        namespaceSelector:
          matchLabels: {kubernetes.io/metadata.name: "fission"}
        resourceRules:
          - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
      matchConditions:
        - name: role
          expression: >-
            request.userInfo.username in ["system:serviceaccount:fission:fission-buildermgr","system:serviceaccount:fission:fission-canaryconfig","system:serviceaccount:fission:fission-executor","system:serviceaccount:fission:fission-fluentbit","system:serviceaccount:fission:fission-kafka","system:serviceaccount:fission:fission-keda","system:serviceaccount:fission:fission-kubewatcher","system:serviceaccount:fission:fission-router","system:serviceaccount:fission:fission-storagesvc","system:serviceaccount:fission:fission-timer"]
      variables:
        - name: deleting
          expression: request.operation == "DELETE"
        - name: lease
          expression: >-
            variables.deleting ? oldObject : object
        - name: role
          expression: >-
            variables.lease.metadata.?labels[?"nswatch.fission.io/role"].orValue("")
        - name: own
          expression: >-
            {"system:serviceaccount:fission:fission-buildermgr":["buildermgr"],"system:serviceaccount:fission:fission-canaryconfig":["canaryconfig"],"system:serviceaccount:fission:fission-executor":["provisioner","executor"],"system:serviceaccount:fission:fission-fluentbit":["logger"],"system:serviceaccount:fission:fission-kafka":["kafka"],"system:serviceaccount:fission:fission-keda":["keda"],"system:serviceaccount:fission:fission-kubewatcher":["kubewatcher"],"system:serviceaccount:fission:fission-router":["router"],"system:serviceaccount:fission:fission-storagesvc":["storagesvc"],"system:serviceaccount:fission:fission-timer":["timer"]}[request.userInfo.username]
      validations:
        # Leader election needs to update a Lease, which this chart never grants.
        - reason: Forbidden
          message: an account may write only a Lease named nswatch-ROLE-*, with the label nswatch.fission.io/role=ROLE, for a role of its own
          expression: >-
            variables.lease.metadata.name.startsWith("nswatch-" + variables.role + "-") && (variables.deleting || variables.role in variables.own) ||
            authorizer.group("coordination.k8s.io").resource("leases").namespace(request.namespace).name(variables.lease.metadata.name).check("update").allowed()
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nswatch-guard-leases
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      policyName: nswatch-guard-leases
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nswatch-guard-keys
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - {apiGroups: [""], apiVersions: ["*"], resources: [secrets], operations: [CREATE, UPDATE]}
      matchConditions:
        - name: provisioner
          expression: >-
            request.userInfo.username in ["system:serviceaccount:fission:fission-executor"]
      variables:
        - name: reserved
          expression: >-
            namespaceObject.metadata.name.startsWith("kube-") || namespaceObject.metadata.name == "fission"
        - name: labelled
          expression: >-
            namespaceObject.metadata.?labels[?"fission.io/managed"] == optional.of("true")
        # The provisioner never gets the right to patch Secrets, so that right marks another grant.
        - name: granted
          expression: >-
            authorizer.group("").resource("secrets").namespace(request.namespace).check("patch").allowed()
      validations:
        - reason: Forbidden
          message: the provisioner may write a Secret only in a namespace labelled fission.io/managed=true, and not in kube-* or in Fission's own namespace
          expression: >-
            variables.labelled && !variables.reserved || variables.granted
        - reason: Forbidden
          message: the provisioner may write only the Opaque Secret fission-internal-auth, and may not replace one that someone else made
          expression: >-
            object.metadata.name == "fission-internal-auth" && object.type == "Opaque" &&
            (oldObject == null || oldObject.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "nswatch") ||
            variables.granted
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nswatch-guard-keys
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      policyName: nswatch-guard-keys
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nswatch-guard-customer-secrets
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - {apiGroups: [""], apiVersions: ["*"], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}
      variables:
        - name: customer
          expression: >-
            authorizer.group("nswatch.fission.io").resource("tenants").namespace(request.namespace).check("use").allowed() &&
            !authorizer.group("nswatch.fission.io").resource("tenants").namespace(request.namespace).check("administer").allowed()
        - name: secret
          expression: >-
            request.operation == "DELETE" ? oldObject : object
      validations:
        - reason: Forbidden
          message: a customer may not write a Secret whose name starts with fission-internal-auth, which holds the tenant's key
          expression: >-
            !variables.secret.metadata.name.startsWith("fission-internal-auth") || !variables.customer
        # Kubernetes would fill it with a token of any account in the namespace.
        - reason: Forbidden
          message: a customer may not write a Secret of the type kubernetes.io/service-account-token; use kubectl create token fission-caller
          expression: >-
            variables.secret.?type.orValue("") != "kubernetes.io/service-account-token" || !variables.customer
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nswatch-guard-customer-secrets
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      policyName: nswatch-guard-customer-secrets
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nswatch-guard-customer-pods
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - {apiGroups: [fission.io], apiVersions: [v1], resources: [environments, functions, messagequeuetriggers], operations: [CREATE, UPDATE]}
      variables:
        - name: customer
          expression: >-
            authorizer.group("nswatch.fission.io").resource("tenants").namespace(request.namespace).check("use").allowed() &&
            !authorizer.group("nswatch.fission.io").resource("tenants").namespace(request.namespace).check("administer").allowed()
      # An update may keep what an administrator has set.
      validations:
        - reason: Forbidden
          message: a customer may not set serviceAccountName, serviceAccount, nodeName, tolerations, priorityClassName or runtimeClassName in spec.podspec; ask the cluster's administrator
          expression: >-
            ["serviceAccountName","serviceAccount","nodeName","tolerations","priorityClassName","runtimeClassName"].all(field,
              !object.?spec.?podspec[?field].hasValue() ||
              oldObject != null && oldObject.?spec.?podspec[?field] == object.?spec.?podspec[?field]) ||
            !variables.customer
        - reason: Forbidden
          message: a customer may not set serviceAccountName, serviceAccount, nodeName, tolerations, priorityClassName or runtimeClassName in spec.runtime.podspec; ask the cluster's administrator
          expression: >-
            ["serviceAccountName","serviceAccount","nodeName","tolerations","priorityClassName","runtimeClassName"].all(field,
              !object.?spec.?runtime.?podspec[?field].hasValue() ||
              oldObject != null && oldObject.?spec.?runtime.?podspec[?field] == object.?spec.?runtime.?podspec[?field]) ||
            !variables.customer
        - reason: Forbidden
          message: a customer may not set serviceAccountName, serviceAccount, nodeName, tolerations, priorityClassName or runtimeClassName in spec.builder.podspec; ask the cluster's administrator
          expression: >-
            ["serviceAccountName","serviceAccount","nodeName","tolerations","priorityClassName","runtimeClassName"].all(field,
              !object.?spec.?builder.?podspec[?field].hasValue() ||
              oldObject != null && oldObject.?spec.?builder.?podspec[?field] == object.?spec.?builder.?podspec[?field]) ||
            !variables.customer
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nswatch-guard-customer-pods
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      policyName: nswatch-guard-customer-pods
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nswatch-guard-former-tenants
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - {apiGroups: [""], apiVersions: ["*"], resources: ["events","pods","services"], operations: [CREATE, UPDATE]}
          - {apiGroups: ["apps"], apiVersions: ["*"], resources: ["deployments","deployments/scale","replicasets"], operations: [CREATE, UPDATE]}
          - {apiGroups: ["autoscaling"], apiVersions: ["*"], resources: ["horizontalpodautoscalers"], operations: [CREATE, UPDATE]}
          - {apiGroups: ["fission.io"], apiVersions: ["*"], resources: ["environments","functions","functions/status","packages"], operations: [CREATE, UPDATE]}
      matchConditions:
        - name: executor
          expression: >-
            request.userInfo.username == "system:serviceaccount:fission:fission-executor"
      validations:
        # Fission's own chart, like cluster-admin, lets the executor create ReplicationControllers,
        # and this one does not. So a namespace that another grant serves is left alone.
        - reason: Forbidden
          message: this namespace is no longer labelled fission.io/managed=true, so the executor may only delete in it
          expression: >-
            !authorizer.group("nswatch.fission.io").resource("tenants").namespace(request.namespace).check("serve").allowed() ||
            authorizer.group("").resource("replicationcontrollers").namespace(request.namespace).check("create").allowed()
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nswatch-guard-former-tenants
      labels:
        app.kubernetes.io/part-of: nswatch
    spec:
      policyName: nswatch-guard-former-tenants
      validationActions: [Deny]
      matchResources:
        namespaceSelector:
          matchExpressions:
            - key: "fission.io/managed"
              operator: NotIn
              values: ["true"]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: nswatch-announce
      namespace: "fission"
      annotations: {argocd.argoproj.io/sync-wave: "1"}
      labels:
        app.kubernetes.io/part-of: nswatch
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nswatch-announce}
    subjects:
      - {kind: ServiceAccount, name: "fission-buildermgr", namespace: "fission"}
      - {kind: ServiceAccount, name: "fission-canaryconfig", namespace: "fission"}
      - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
      - {kind: ServiceAccount, name: "fission-fluentbit", namespace: "fission"}
      - {kind: ServiceAccount, name: "fission-kafka", namespace: "fission"}
      - {kind: ServiceAccount, name: "fission-keda", namespace: "fission"}
      - {kind: ServiceAccount, name: "fission-kubewatcher", namespace: "fission"}
      - {kind: ServiceAccount, name: "fission-router", namespace: "fission"}
      - {kind: ServiceAccount, name: "fission-storagesvc", namespace: "fission"}
      - {kind: ServiceAccount, name: "fission-timer", namespace: "fission"}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: nswatch-announcements
      namespace: "fission"
      annotations: {argocd.argoproj.io/sync-wave: "1"}
      labels:
        app.kubernetes.io/part-of: nswatch
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nswatch-announcements}
    subjects:
      - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: nswatch-report
      annotations: {argocd.argoproj.io/sync-wave: "1"}
      labels:
        app.kubernetes.io/part-of: nswatch
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-report}
    subjects:
      - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: nswatch-provisioner
      annotations: {argocd.argoproj.io/sync-wave: "1"}
      labels:
        app.kubernetes.io/part-of: nswatch
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-provisioner}
    subjects:
      - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: nswatch-write-keys
      annotations: {argocd.argoproj.io/sync-wave: "1"}
      labels:
        app.kubernetes.io/part-of: nswatch
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-write-keys}
    subjects:
      - {kind: ServiceAccount, name: "fission-executor", namespace: "fission"}
---
# Source: nswatch/templates/allow-lists.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-ingress
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [httptriggers], operations: [CREATE, UPDATE]}
  # A trigger made before the policy may still be changed in other ways, as a canary's weights are.
  matchConditions:
    - name: ingress
      expression: object.?spec.?createingress.orValue(false) == true || object.?spec.?routeConfig.?provider.orValue("") in ["ingress", "gateway"]
    - name: ingress-changes
      expression: >-
        oldObject == null ||
        object.?spec.?createingress != oldObject.?spec.?createingress ||
        object.?spec.?ingressconfig != oldObject.?spec.?ingressconfig ||
        object.?spec.?routeConfig != oldObject.?spec.?routeConfig
  variables:
    - name: annotations
      expression: >-
        [].map(entry, string(entry).replace("{namespace}", request.namespace))
    - name: secrets
      expression: >-
        ["{namespace}.*"].map(entry, string(entry).replace("{namespace}", request.namespace))
  validations:
    - reason: Forbidden
      messageExpression: >-
        "each key of spec.ingressconfig.annotations must match the nswatch chart's betweenTenants.ingress.annotations" + " (allowed here: " + (size(variables.annotations) == 0 ? "none" : variables.annotations.join(", ")) + ")"
      expression: >-
        object.spec.?ingressconfig.?annotations.orValue(null) == null ||
        object.spec.ingressconfig.annotations.all(key, variables.annotations.exists(entry, entry.endsWith("*") ? key.startsWith(entry.substring(0, size(entry) - 1)) : key == entry))
    - reason: Forbidden
      messageExpression: >-
        "spec.ingressconfig.tls must match the nswatch chart's betweenTenants.ingress.tlsSecrets" + " (allowed here: " + (size(variables.secrets) == 0 ? "none" : variables.secrets.join(", ")) + ")"
      expression: >-
        object.spec.?ingressconfig.?tls.orValue("") == "" || variables.secrets.exists(entry, entry.endsWith("*") ? object.spec.ingressconfig.tls.startsWith(entry.substring(0, size(entry) - 1)) : object.spec.ingressconfig.tls == entry)
    - reason: Forbidden
      messageExpression: >-
        "each key of spec.routeConfig.annotations must match the nswatch chart's betweenTenants.ingress.annotations" + " (allowed here: " + (size(variables.annotations) == 0 ? "none" : variables.annotations.join(", ")) + ")"
      expression: >-
        object.spec.?routeConfig.?annotations.orValue(null) == null ||
        object.spec.routeConfig.annotations.all(key, variables.annotations.exists(entry, entry.endsWith("*") ? key.startsWith(entry.substring(0, size(entry) - 1)) : key == entry))
    - reason: Forbidden
      messageExpression: >-
        "spec.routeConfig.tls must match the nswatch chart's betweenTenants.ingress.tlsSecrets" + " (allowed here: " + (size(variables.secrets) == 0 ? "none" : variables.secrets.join(", ")) + ")"
      expression: >-
        object.spec.?routeConfig.?tls.orValue("") == "" || variables.secrets.exists(entry, entry.endsWith("*") ? object.spec.routeConfig.tls.startsWith(entry.substring(0, size(entry) - 1)) : object.spec.routeConfig.tls == entry)
---
# Source: nswatch/templates/allow-lists.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-topics
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  failurePolicy: Fail
  matchConstraints:
    # Of any messageQueueType and mqtkind, since Fission's Kafka role looks at neither.
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [messagequeuetriggers], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.?spec != oldObject.?spec
  variables:
    - name: topics
      expression: >-
        ["{namespace}.*"].map(entry, string(entry).replace("{namespace}", request.namespace))
  validations:
    - reason: Forbidden
      messageExpression: >-
        "spec.topic must match the nswatch chart's betweenTenants.topics.allowed" + " (allowed here: " + (size(variables.topics) == 0 ? "none" : variables.topics.join(", ")) + ")"
      expression: >-
        object.?spec.?topic.orValue("") == "" || object.spec.?mqtkind.orValue("") == "keda" && !object.spec.topic.contains(".") ||
        variables.topics.exists(entry, entry.endsWith("*") ? object.spec.topic.startsWith(entry.substring(0, size(entry) - 1)) : object.spec.topic == entry)
    - reason: Forbidden
      messageExpression: >-
        "spec.respTopic must match the nswatch chart's betweenTenants.topics.allowed" + " (allowed here: " + (size(variables.topics) == 0 ? "none" : variables.topics.join(", ")) + ")"
      expression: >-
        object.?spec.?respTopic.orValue("") == "" || object.spec.?mqtkind.orValue("") == "keda" && !object.spec.respTopic.contains(".") ||
        variables.topics.exists(entry, entry.endsWith("*") ? object.spec.respTopic.startsWith(entry.substring(0, size(entry) - 1)) : object.spec.respTopic == entry)
    - reason: Forbidden
      messageExpression: >-
        "spec.errorTopic must match the nswatch chart's betweenTenants.topics.allowed" + " (allowed here: " + (size(variables.topics) == 0 ? "none" : variables.topics.join(", ")) + ")"
      expression: >-
        object.?spec.?errorTopic.orValue("") == "" || object.spec.?mqtkind.orValue("") == "keda" && !object.spec.errorTopic.contains(".") ||
        variables.topics.exists(entry, entry.endsWith("*") ? object.spec.errorTopic.startsWith(entry.substring(0, size(entry) - 1)) : object.spec.errorTopic == entry)
---
# Source: nswatch/templates/limits.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-limits
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [canaryconfigs, environments, functions, httptriggers, kuberneteswatchtriggers, messagequeuetriggers, packages, timetriggers], operations: [CREATE, UPDATE]}
  # The roles must always be able to write a status, or a build's result.
  matchConditions:
    - name: not-fission
      expression: >-
        !request.userInfo.username.startsWith("system:serviceaccount:fission:")
  variables:
    - name: isPackage
      expression: request.resource.resource == "packages"
    # A build's log does not count against its owner's edit.
    - name: size
      expression: >-
        size(bytes("%s".format([[dyn(object.?spec.orValue("")), dyn(object.?metadata.?labels.orValue("")), dyn(object.?metadata.?annotations.orValue("")), dyn(object.?metadata.?finalizers.orValue("")), dyn(object.?metadata.?ownerReferences.orValue("")), ]]))) +
        (oldObject != null && oldObject.?status == object.?status ? 0 : size(bytes("%s".format([[dyn(object.?status.orValue("")), ]]))))
  # An object that is over a limit already may still be changed, as long as it does not grow.
  validations:
    - reason: Forbidden
      messageExpression: >-
        "the object has about " + string(variables.size / 1024) + " KiB, but the nswatch chart's " + (variables.isPackage ?
        "limits.packageKiB is 1024" : "limits.objectKiB is 128")
      expression: >-
        variables.size <= 1024 * (variables.isPackage ? 1024 : 128) ||
        oldObject != null && variables.size <= size(bytes("%s".format([[dyn(oldObject.?spec.orValue("")), dyn(oldObject.?metadata.?labels.orValue("")), dyn(oldObject.?metadata.?annotations.orValue("")), dyn(oldObject.?metadata.?finalizers.orValue("")), dyn(oldObject.?metadata.?ownerReferences.orValue("")), ]])))
    - reason: Forbidden
      message: spec.concurrency may be at most 1000, which is the nswatch chart's limits.maxPods
      expression: >-
        object.?spec.?concurrency.orValue(0) <= 1000 || oldObject != null && object.?spec.?concurrency.orValue(0) <= oldObject.?spec.?concurrency.orValue(0)
    - reason: Forbidden
      message: spec.InvokeStrategy.ExecutionStrategy.MaxScale may be at most 1000, which is the nswatch chart's limits.maxPods
      expression: >-
        object.?spec.?InvokeStrategy.?ExecutionStrategy.?MaxScale.orValue(0) <= 1000 || oldObject != null && object.?spec.?InvokeStrategy.?ExecutionStrategy.?MaxScale.orValue(0) <= oldObject.?spec.?InvokeStrategy.?ExecutionStrategy.?MaxScale.orValue(0)
    - reason: Forbidden
      message: spec.maxReplicaCount may be at most 1000, which is the nswatch chart's limits.maxPods
      expression: >-
        object.?spec.?maxReplicaCount.orValue(0) <= 1000 || oldObject != null && object.?spec.?maxReplicaCount.orValue(0) <= oldObject.?spec.?maxReplicaCount.orValue(0)
    - reason: Forbidden
      message: spec.poolsize may be at most 100, which is the nswatch chart's limits.minPods
      expression: >-
        object.?spec.?poolsize.orValue(0) <= 100 || oldObject != null && object.?spec.?poolsize.orValue(0) <= oldObject.?spec.?poolsize.orValue(0)
    - reason: Forbidden
      message: spec.retainPods may be at most 100, which is the nswatch chart's limits.minPods
      expression: >-
        object.?spec.?retainPods.orValue(0) <= 100 || oldObject != null && object.?spec.?retainPods.orValue(0) <= oldObject.?spec.?retainPods.orValue(0)
    - reason: Forbidden
      message: spec.InvokeStrategy.ExecutionStrategy.MinScale may be at most 100, which is the nswatch chart's limits.minPods
      expression: >-
        object.?spec.?InvokeStrategy.?ExecutionStrategy.?MinScale.orValue(0) <= 100 || oldObject != null && object.?spec.?InvokeStrategy.?ExecutionStrategy.?MinScale.orValue(0) <= oldObject.?spec.?InvokeStrategy.?ExecutionStrategy.?MinScale.orValue(0)
    - reason: Forbidden
      message: spec.minReplicaCount may be at most 100, which is the nswatch chart's limits.minPods
      expression: >-
        object.?spec.?minReplicaCount.orValue(0) <= 100 || oldObject != null && object.?spec.?minReplicaCount.orValue(0) <= oldObject.?spec.?minReplicaCount.orValue(0)
---
# Source: nswatch/templates/pods.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-pods
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [environments, functions, messagequeuetriggers], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: pod-changes
      expression: oldObject == null || object.?spec != oldObject.?spec || object.metadata.?annotations != oldObject.metadata.?annotations
  variables:
    - name: pods
      expression: >-
        [(object.?spec.?podspec.orValue(null) == null ? dyn({}) : object.?spec.?podspec.value()), (object.?spec.?runtime.?podspec.orValue(null) == null ? dyn({}) : object.?spec.?runtime.?podspec.value()), (object.?spec.?builder.?podspec.orValue(null) == null ? dyn({}) : object.?spec.?builder.?podspec.value()), ]
    - name: containers
      expression: >-
        [(object.?spec.?runtime.?container.orValue(null) == null ? dyn({}) : object.?spec.?runtime.?container.value()), (object.?spec.?builder.?container.orValue(null) == null ? dyn({}) : object.?spec.?builder.?container.value()), ] +
        (object.?spec.?podspec.?containers.orValue(null) == null ? dyn([]) : object.?spec.?podspec.?containers.value()) +
        (object.?spec.?podspec.?initContainers.orValue(null) == null ? dyn([]) : object.?spec.?podspec.?initContainers.value()) +
        (object.?spec.?podspec.?ephemeralContainers.orValue(null) == null ? dyn([]) : object.?spec.?podspec.?ephemeralContainers.value()) +
        (object.?spec.?runtime.?podspec.?containers.orValue(null) == null ? dyn([]) : object.?spec.?runtime.?podspec.?containers.value()) +
        (object.?spec.?runtime.?podspec.?initContainers.orValue(null) == null ? dyn([]) : object.?spec.?runtime.?podspec.?initContainers.value()) +
        (object.?spec.?runtime.?podspec.?ephemeralContainers.orValue(null) == null ? dyn([]) : object.?spec.?runtime.?podspec.?ephemeralContainers.value()) +
        (object.?spec.?builder.?podspec.?containers.orValue(null) == null ? dyn([]) : object.?spec.?builder.?podspec.?containers.value()) +
        (object.?spec.?builder.?podspec.?initContainers.orValue(null) == null ? dyn([]) : object.?spec.?builder.?podspec.?initContainers.value()) +
        (object.?spec.?builder.?podspec.?ephemeralContainers.orValue(null) == null ? dyn([]) : object.?spec.?builder.?podspec.?ephemeralContainers.value())
    - name: contexts
      expression: (variables.pods + variables.containers).map(it, it.?securityContext.orValue(null) != null, it.securityContext)
  validations:
    - reason: Forbidden
      message: a pod may not set hostNetwork, hostPID or hostIPC, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.pods.all(it, it.?hostNetwork.orValue(false) != true && it.?hostPID.orValue(false) != true && it.?hostIPC.orValue(false) != true)
    - reason: Forbidden
      message: a container may not be privileged, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.contexts.all(it, it.?privileged.orValue(false) != true && it.?windowsOptions.?hostProcess.orValue(false) != true)
    - reason: Forbidden
      message: a container may add only the capabilities AUDIT_WRITE, CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, MKNOD, NET_BIND_SERVICE, SETFCAP, SETGID, SETPCAP, SETUID, SYS_CHROOT, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.contexts.all(it, (it.?capabilities.?add.orValue(null) == null ? dyn([]) : it.?capabilities.?add.value()).all(name, name in ["AUDIT_WRITE","CHOWN","DAC_OVERRIDE","FOWNER","FSETID","KILL","MKNOD","NET_BIND_SERVICE","SETFCAP","SETGID","SETPCAP","SETUID","SYS_CHROOT"]))
    - reason: Forbidden
      message: a pod may not have a hostPath, or any volume but configMap, csi, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected, secret, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.pods.all(it, (it.?volumes.orValue(null) == null ? dyn([]) : it.?volumes.value()).all(volume, volume.all(field, field in ["configMap","csi","downwardAPI","emptyDir","ephemeral","image","persistentVolumeClaim","projected","secret","name"])))
    - reason: Forbidden
      message: a container may not set a hostPort, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.containers.all(it, (it.?ports.orValue(null) == null ? dyn([]) : it.?ports.value()).all(port, port.?hostPort.orValue(0) == 0))
    - reason: Forbidden
      message: a probe or hook may not name a host, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.containers.all(it, it.?livenessProbe.?httpGet.?host.orValue("") == "" && it.?livenessProbe.?tcpSocket.?host.orValue("") == "" && it.?readinessProbe.?httpGet.?host.orValue("") == "" && it.?readinessProbe.?tcpSocket.?host.orValue("") == "" && it.?startupProbe.?httpGet.?host.orValue("") == "" && it.?startupProbe.?tcpSocket.?host.orValue("") == "" && it.?lifecycle.?preStop.?httpGet.?host.orValue("") == "" && it.?lifecycle.?preStop.?tcpSocket.?host.orValue("") == "")
    - reason: Forbidden
      message: a container may not have a postStart hook, during which it cannot be stopped, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.containers.all(it, it.?lifecycle.?postStart.orValue(null) == null)
    - reason: Forbidden
      message: a seccompProfile or appArmorProfile may not be Unconfined, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.contexts.all(it, it.?seccompProfile.?type.orValue("") != "Unconfined" && it.?appArmorProfile.?type.orValue("") != "Unconfined")
    - reason: Forbidden
      message: seLinuxOptions may name no user or role, and only a container's type, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.contexts.all(it, it.?seLinuxOptions.?user.orValue("") == "" && it.?seLinuxOptions.?role.orValue("") == "" && it.?seLinuxOptions.?type.orValue("") in ["", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"])
    - reason: Forbidden
      message: procMount must be Default, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.contexts.all(it, it.?procMount.orValue("Default") == "Default")
    - reason: Forbidden
      message: a pod may set only safe sysctls, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        variables.contexts.all(it, (it.?sysctls.orValue(null) == null ? dyn([]) : it.?sysctls.value()).all(sysctl, sysctl.name in ["kernel.shm_rmid_forced","net.ipv4.ip_local_port_range","net.ipv4.ip_local_reserved_ports","net.ipv4.ip_unprivileged_port_start","net.ipv4.ping_group_range","net.ipv4.tcp_fin_timeout","net.ipv4.tcp_keepalive_intvl","net.ipv4.tcp_keepalive_probes","net.ipv4.tcp_keepalive_time","net.ipv4.tcp_rmem","net.ipv4.tcp_syncookies","net.ipv4.tcp_wmem"]))
    - reason: Forbidden
      message: an annotation may not lift AppArmor or choose a pod's network, by the nswatch chart's isolation.fissionPods.baseline
      expression: >-
        !has(object.metadata.annotations) || object.metadata.annotations.all(key,
        !["cni.projectcalico.org/", "k8s.v1.cni.cncf.io/", "v1.multus-cni.io/"].exists(start, key.startsWith(start)) &&
        (!key.startsWith("container.apparmor.security.beta.kubernetes.io/") || object.metadata.annotations[key].matches("^($|runtime/default$|localhost/)")))
---
# Source: nswatch/templates/references.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-references
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [functions, packages, kuberneteswatchtriggers], operations: [CREATE, UPDATE]}
  variables:
    - name: allowed
      expression: >-
        [request.namespace] + []
  # An update may keep a reference that the object already had, so that one made
  # before the policy can still be built, changed and finalized.
  validations:
    - reason: Forbidden
      message: spec.environment.namespace must be this object's own namespace, or one in the nswatch chart's betweenTenants.references.sharedNamespaces
      expression: >-
        object.?spec.?environment.?namespace.orValue("") in variables.allowed + [""] ||
        oldObject != null && oldObject.?spec.?environment.?namespace == object.?spec.?environment.?namespace
    - reason: Forbidden
      message: spec.package.packageref.namespace must be this object's own namespace, or one in the nswatch chart's betweenTenants.references.sharedNamespaces
      expression: >-
        object.?spec.?package.?packageref.?namespace.orValue("") in variables.allowed + [""] ||
        oldObject != null && oldObject.?spec.?package.?packageref.?namespace == object.?spec.?package.?packageref.?namespace
    - reason: Forbidden
      message: each namespace in spec.secrets must be this object's own namespace, or one in the nswatch chart's betweenTenants.references.sharedNamespaces
      expression: >-
        object.?spec.?secrets.orValue(null) == null ||
        object.spec.secrets.all(reference, reference.?namespace.orValue("") in variables.allowed + [""]) ||
        oldObject != null && oldObject.?spec.?secrets == object.?spec.?secrets
    - reason: Forbidden
      message: each namespace in spec.configmaps must be this object's own namespace, or one in the nswatch chart's betweenTenants.references.sharedNamespaces
      expression: >-
        object.?spec.?configmaps.orValue(null) == null ||
        object.spec.configmaps.all(reference, reference.?namespace.orValue("") in variables.allowed + [""]) ||
        oldObject != null && oldObject.?spec.?configmaps == object.?spec.?configmaps
    # Here an empty namespace means every namespace.
    - reason: Forbidden
      message: spec.namespace must be this object's own namespace, or one in the nswatch chart's betweenTenants.references.sharedNamespaces
      expression: >-
        request.resource.resource != "kuberneteswatchtriggers" ||
        object.?spec.?namespace.orValue("") in variables.allowed ||
        oldObject != null && oldObject.?spec == object.?spec
---
# Source: nswatch/templates/trigger-paths.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-trigger-paths
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [timetriggers, kuberneteswatchtriggers, messagequeuetriggers], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.?spec != oldObject.?spec
  variables:
    - name: subpath
      expression: >-
        request.resource.resource == "timetriggers" ? string(object.?spec.?subpath.orValue("")) : ""
  validations:
    - reason: Forbidden
      message: spec.functionref.name must be a function's name, with only letters, digits, "-", "." and "_"
      expression: >-
        object.?spec.?functionref.?name.orValue("").matches("^([a-zA-Z0-9][-a-zA-Z0-9._]*)?$")
    - reason: Forbidden
      message: spec.subpath must start with / or ?, and hold no . or .. segment, which could lead to another function
      expression: >-
        variables.subpath.matches("^($|[/?])") && !variables.subpath.matches("(?i)^[^?#]*(/|%2f)([.]|%2e){1,2}($|[/?#]|%2f)")
    # There the path has no namespace, so the name and the subpath could spell another tenant's function.
    - reason: Forbidden
      message: in the namespace default, spec.subpath may hold only a query, since a path could lead to another tenant's function
      expression: >-
        request.namespace != "default" || variables.subpath.matches("^/?($|[?])")
---
# Source: nswatch/templates/allow-lists.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatch-ingress
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  policyName: nswatch-ingress
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - key: "fission.io/managed"
          operator: In
          values: ["true"]
---
# Source: nswatch/templates/allow-lists.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatch-topics
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  policyName: nswatch-topics
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - key: "fission.io/managed"
          operator: In
          values: ["true"]
---
# Source: nswatch/templates/limits.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatch-limits
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  policyName: nswatch-limits
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - key: "fission.io/managed"
          operator: In
          values: ["true"]
---
# Source: nswatch/templates/pods.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatch-pods
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  policyName: nswatch-pods
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - key: "fission.io/managed"
          operator: In
          values: ["true"]
---
# Source: nswatch/templates/references.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatch-references
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  policyName: nswatch-references
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - key: "fission.io/managed"
          operator: In
          values: ["true"]
---
# Source: nswatch/templates/trigger-paths.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatch-trigger-paths
  labels:
    app.kubernetes.io/part-of: nswatch
spec:
  policyName: nswatch-trigger-paths
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - key: "fission.io/managed"
          operator: In
          values: ["true"]
