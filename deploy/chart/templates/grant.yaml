{{- $guarded := include "nswatch.hasPolicies" . }}
{{- $granted := ne .Values.provisioner.mode "none" }}
{{- if or $guarded $granted }}
# Helm installs policies after RBAC, but keeps the order within a List. So the
# guard comes first, and the grant that it confines last.
apiVersion: v1
kind: List
metadata: {name: nswatch-grant}
items:
  {{- if $guarded }}
  - {{ include "nswatch.guard" . | nindent 4 | trim }}
  - {{ include "nswatch.policyBinding" (dict "name" "nswatch-guard") | nindent 4 | trim }}
  - {{ include "nswatch.guard.namespaces" . | nindent 4 | trim }}
  - {{ include "nswatch.policyBinding" (dict "name" "nswatch-guard-namespaces") | nindent 4 | trim }}
  {{- if and .Values.roles.executor.enabled (eq .Values.removal.strategy "dispatch-remove") }}
  - {{ include "nswatch.guard.formerTenants" . | nindent 4 | trim }}
  - {{ include "nswatch.policyBinding" (dict "name" "nswatch-guard-former-tenants" "operator" "NotIn" "label" .Values.tenantLabel) | nindent 4 | trim }}
  {{- end }}
  {{- end }}
  {{- if $granted }}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: nswatch-provisioner
      {{- include "nswatch.labels" . | nindent 6 }}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-provisioner}
    subjects:
      - {kind: ServiceAccount, name: {{ include "nswatch.provisionerAccount" . | quote }}, namespace: {{ quote .Values.fissionNamespace }}}
  {{- end }}
{{- end }}
