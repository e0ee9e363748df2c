{{- include "nswatch.normalize" . -}}
{{- /* Opens nothing, and outlasts `helm uninstall`. It tells a role that cannot read the settings that there are some, and whether it must then refuse. */ -}}
{{- $settings := include "nswatch.settings" . | fromJson }}
{{- $refuses := or (eq $settings.callers.mode "authenticated") $settings.plans $settings.betweenTenants.enforce $settings.archives.isolate }}
{{- range list "ClusterRole" "ClusterRoleBinding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: nswatch-installed
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: "Delete=false,Prune=false"}
  {{- include "nswatch.labels" $ | nindent 2 }}
{{- if eq . "ClusterRole" }}
rules:
  - apiGroups: ["nswatch.fission.io"]
    resources: ["settings"]
    verbs: ["read"{{ if $refuses }},"enforce"{{ end }}]
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatch-installed}
{{ include "nswatch.subjects" (dict "root" $) }}
{{- end }}
{{- end }}
