{{- include "nswatch.normalize" . -}}
{{- /* The rights that the roles need to bill, and that routers need to share their limits. */ -}}
{{- $settings := include "nswatch.settings" . | fromJson }}
{{- $secrets := list }}
{{- if $settings.limits.store.url }}
{{- if not (regexMatch "^(redis|valkey)s?://([^:@/]+@)?[^@/?]+(/[0-9]*)?$" $settings.limits.store.url) }}
{{- fail "limits.store.url must be redis://[USER@]HOST[:PORT][/DATABASE], or rediss:// for TLS. A password belongs in limits.store.passwordSecret" }}
{{- end }}
{{- $secrets = list $settings.limits.store.passwordSecret $settings.limits.store.caSecret }}
{{- end }}
{{- if and $settings.usage.enabled $settings.usage.url }}
{{- $secrets = append $secrets $settings.usage.tokenSecret }}
{{- include "nswatch.grant" (dict "root" . "name" "nswatch-backlog" "kind" "Role" "roles" (list "router" "executor" "buildermgr" "storagesvc")) }}
  # A role creates a page by an apply, which RBAC can hold to these names.
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: ["get","create","patch","update"]
    resourceNames: [nswatch-billing-pods{{ range until 64 }}, nswatch-billing-{{ . }}{{ end }}]
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: ["list","watch"]
{{- if .Values.roles.executor.enabled }}
{{- include "nswatch.grant" (dict "root" . "name" "nswatch-bill-pods" "kind" "ClusterRole" "roles" (list "executor")) }}
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list","watch"]
{{- end }}
{{- end }}
{{- if and (compact $secrets) .Values.roles.router.enabled }}
{{- include "nswatch.grant" (dict "root" . "name" "nswatch-usage" "kind" "Role" "roles" (list "router")) }}
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["get"]
    resourceNames: {{ compact $secrets | uniq | toJson }}
{{- end }}
