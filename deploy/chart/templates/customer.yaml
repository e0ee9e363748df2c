{{- include "nswatch.normalize" . -}}
{{- $account := (include "nswatch.settings" . | fromJson).customer.serviceAccount }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-customer
  {{- include "nswatch.labels" . | nindent 2 }}
rules:
  - apiGroups: ["fission.io"]
    resources: ["canaryconfigs","environments","functions","httptriggers","kuberneteswatchtriggers","messagequeuetriggers","packages","timetriggers"]
    verbs: ["get","list","watch","create","update","patch","delete","deletecollection"]
  # Its functions can read these anyway. Only the guard keeps a writer from our Secret.
  - apiGroups: [""]
    resources: ["configmaps","secrets"]
    verbs: ["get","list","watch"{{ if include "nswatch.hasPolicies" . }},"create","update","patch","delete"{{ end }}]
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
    resourceNames: [{{ quote $account }}]
  # Opens nothing. It lets the guard see who is a customer.
  - apiGroups: ["nswatch.fission.io"]
    resources: ["tenants"]
    verbs: ["use"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-caller
  {{- include "nswatch.labels" . | nindent 2 }}
rules:
  - apiGroups: ["fission.io"]
    resources: ["functions"]
    verbs: ["invoke"]
