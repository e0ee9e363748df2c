{{- include "nswatch.normalize" . -}}
{{- $roles := include "nswatch.roles" . | fromJson }}
{{- $watchers := list }}
{{- range $name, $role := $roles }}
{{- if not $role.inTenant }}
{{- $watchers = append $watchers $role.serviceAccount }}
{{- end }}
{{- if $role.tenant }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-tenant-{{ $name }}
  {{- include "nswatch.labels" $ | nindent 2 }}
rules:
  {{- range $role.tenant }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: {{ toJson .verbs }}
  {{- end }}
  {{- if eq $name "executor" }}
  # Opens nothing. It lets the guard see that this role is bound in a namespace.
  - apiGroups: ["nswatch.fission.io"]
    resources: ["tenants"]
    verbs: ["serve"]
  {{- end }}
{{- end }}
{{- if and $role.informers (or (eq $.Values.informers.mode "cluster") (not $role.tenant)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-read-{{ $name }}
  {{- include "nswatch.labels" $ | nindent 2 }}
# Never get: a role learns that its binding in a tenant is in force by asking for that.
rules:
  {{- range $group, $resources := $role.informers }}
  - apiGroups: [{{ quote $group }}]
    resources: {{ toJson $resources }}
    verbs: ["list","watch"]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-read-{{ $name }}
  {{- include "nswatch.labels" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-read-{{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $role.serviceAccount }}, namespace: {{ quote $.Values.fissionNamespace }}}
{{- end }}
{{- with get $roles ($role.starts | default "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-accounts-{{ $name }}
  {{- include "nswatch.labels" $ | nindent 2 }}
# When this account is made anew, the role replaces the pods that hold its old token.
rules:
  - apiGroups: [""]
    resources: ["serviceaccounts"]
    verbs: ["list","watch"]
    resourceNames: [{{ quote .serviceAccount }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-accounts-{{ $name }}
  {{- include "nswatch.labels" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-accounts-{{ $name }}}
{{ include "nswatch.subjects" (dict "root" $ "roles" (list $name)) }}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-watcher
  {{- include "nswatch.labels" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["get","list","watch"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["rolebindings"]
    verbs: ["list","watch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nswatch-watcher
  {{- include "nswatch.labels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-watcher}
subjects:
  {{- range uniq $watchers }}
  - {kind: ServiceAccount, name: {{ quote . }}, namespace: {{ quote $.Values.fissionNamespace }}}
  {{- end }}
