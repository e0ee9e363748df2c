{{- include "nswatch.normalize" . -}}
# Helm installs policies after RBAC, but keeps the order within a List. So the
# guard comes first, and the grants that it confines last. Argo CD does the same by their sync wave.
apiVersion: v1
kind: List
metadata: {name: nswatch-grant}
items:
  {{- if include "nswatch.hasPolicies" . }}
  {{- range list "nswatch-guard" "nswatch-guard-namespaces" "nswatch-guard-status" "nswatch-guard-events" "nswatch-guard-leases" "nswatch-guard-keys" "nswatch-guard-customer-secrets" "nswatch-guard-customer-pods" }}
  - {{ include . $ | nindent 4 | trim }}
  - {{ include "nswatch.policyBinding" (dict "name" .) | nindent 4 | trim }}
  {{- end }}
  {{- if eq (include "nswatch.settings" . | fromJson).callers.mode "authenticated" }}
  - {{ include "nswatch-guard-tokens" . | nindent 4 | trim }}
  - {{ include "nswatch.policyBinding" (dict "name" "nswatch-guard-tokens") | nindent 4 | trim }}
  {{- end }}
  {{- if and .Values.roles.executor.enabled (eq .Values.removal.strategy "dispatch-remove") }}
  {{- $served := include "nswatch.servedSelectors" . | fromJsonArray }}
  - {{ include "nswatch-guard-former-tenants" . | nindent 4 | trim }}
  - {{ include "nswatch.policyBinding" (dict "name" "nswatch-guard-former-tenants" "operator" "NotIn" "selectors" $served) | nindent 4 | trim }}
  {{- end }}
  {{- end }}
  {{- range $name, $roles := dict "nswatch-announce" list "nswatch-announcements" (list "executor" "provisioner") }}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: {{ $name }}
      namespace: {{ quote $.Values.fissionNamespace }}
      annotations: {argocd.argoproj.io/sync-wave: "1"}
      {{- include "nswatch.labels" $ | nindent 6 }}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
    {{- include "nswatch.subjects" (dict "root" $ "roles" $roles) | nindent 4 }}
  {{- end }}
  {{- if ne .Values.provisioner.mode "none" }}
  {{- $keys := (include "nswatch.settings" . | fromJson).archives.keys }}
  {{- range compact (list "nswatch-report" "nswatch-provisioner" (ternary "nswatch-write-keys" "" $keys)) }}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: {{ . }}
      annotations: {argocd.argoproj.io/sync-wave: "1"}
      {{- include "nswatch.labels" $ | nindent 6 }}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ . }}}
    {{- include "nswatch.subjects" (dict "root" $ "roles" (list "provisioner")) | nindent 4 }}
  {{- end }}
  {{- end }}
