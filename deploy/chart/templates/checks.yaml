{{- /* What values.schema.json cannot say. This file renders nothing. */ -}}
{{- if not (or (include "nswatch.hasPolicies" .) .Values.allowUnguarded) }}
{{- fail "this cluster has no ValidatingAdmissionPolicy (admissionregistration.k8s.io/v1, Kubernetes 1.30), so nothing would confine the provisioner. Upgrade it, or accept that with --set allowUnguarded=true. For `helm template`, add --api-versions admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
{{- end }}

{{- if and (eq .Values.provisioner.mode "executor") (not .Values.roles.executor.enabled) }}
{{- fail "provisioner.mode is executor, but roles.executor.enabled is false: enable the role, or choose the mode separate or none" }}
{{- end }}

{{- if and (eq .Values.betweenTenants.routes.mode "host") (not .Values.betweenTenants.routes.hostSuffix) }}
{{- fail "betweenTenants.routes.hostSuffix is empty, but the mode is host: set it to a domain with a leading dot, such as .fn.example.com" }}
{{- end }}

{{- /* Only a Helm that talks to the cluster sees kube-system. */}}
{{- if and (ne .Values.fissionNamespace .Release.Namespace) (lookup "v1" "Namespace" "" "kube-system") (not (lookup "v1" "Namespace" "" .Values.fissionNamespace)) }}
{{- fail (printf "fissionNamespace is %s, which does not exist: set it to where Fission runs, or install with --namespace %s --create-namespace" .Values.fissionNamespace .Values.fissionNamespace) }}
{{- end }}

{{- range (.Values.namespaceWebhooks).labels }}
{{- if or (eq . $.Values.tenantLabel.key) (hasPrefix "pod-security.kubernetes.io/" .) }}
{{- fail (printf "namespaceWebhooks.labels lists %s, which the guard must protect: remove it" .) }}
{{- end }}
{{- end }}

{{- $defaults := dict "default" dict "defaultRequest" dict }}
{{- range .Values.isolation.limitRange.limits }}
{{- if eq .type "Container" }}
{{- /* The API server fills a missing default from max, and a missing defaultRequest from default or min. */ -}}
{{- $_ := merge $defaults.default (.default | default dict) (.max | default dict) }}
{{- $_ := merge $defaults.defaultRequest (.defaultRequest | default dict) (.min | default dict) $defaults.default }}
{{- end }}
{{- end }}
{{- range $key, $_ := .Values.isolation.resourceQuota.hard }}
{{- $resource := $key | trimPrefix "limits." | trimPrefix "requests." }}
{{- $field := ternary "default" "defaultRequest" (hasPrefix "limits." $key) }}
{{- if and (has $resource (list "cpu" "memory")) (not (hasKey (get $defaults $field) $resource)) }}
{{- fail (printf "isolation.resourceQuota.hard limits %s, which would refuse Fission's pods: add a Container limit with %s.%s to isolation.limitRange.limits" $key $field $resource) }}
{{- end }}
{{- end }}
