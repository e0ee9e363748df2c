{{- if ne .Values.provisioner.mode "none" }}
{{- $account := include "nswatch.provisionerAccount" . }}
{{- $isolation := .Values.isolation }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-provisioner
  {{- include "nswatch.labels" . | nindent 2 }}
# RBAC cannot say "in labelled namespaces only". The guard does.
rules:
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["get","list","watch"{{ if $isolation.podSecurity }},"patch"{{ end }}]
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
      {{- range $name, $role := (.Files.Get "rules.yaml" | fromYaml).roles }}
      {{- if $role.tenant }}
      - nswatch-tenant-{{ $name }}
      {{- end }}
      {{- end }}
  {{- range $resource, $wanted := dict "networkpolicies" $isolation.networkPolicy.enabled "resourcequotas" $isolation.resourceQuota "limitranges" $isolation.limitRange }}
  {{- if $wanted }}
  {{- $group := ternary "networking.k8s.io" "" (eq $resource "networkpolicies") }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ quote $resource }}]
    verbs: ["list","watch","create"]
  - apiGroups: [{{ quote $group }}]
    resources: [{{ quote $resource }}]
    verbs: ["get","update"]
    resourceNames: ["nswatch"]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatch-profile
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: ["get","list","watch"]
    resourceNames: ["nswatch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nswatch-profile
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nswatch-profile}
subjects:
  {{- range uniq (list $account .Values.roles.executor.serviceAccount) }}
  - {kind: ServiceAccount, name: {{ quote . }}, namespace: {{ quote $.Values.fissionNamespace }}}
  {{- end }}
{{- end }}
