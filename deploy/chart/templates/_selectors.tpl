{{- define "nswatch.selector" -}}
{{ .Values.tenantLabel.key }}={{ .Values.tenantLabel.value }}
{{- end }}

{{/* The labels, as KEY=VALUE, that the installed release knows of. `helm template` sees none. */}}
{{- define "nswatch.installedSelectors" -}}
{{- $selectors := list }}
{{- $settings := lookup "v1" "ConfigMap" .Values.fissionNamespace "nswatch" | dig "data" "settings.json" "{}" | fromJson }}
{{- if $settings.selector }}
{{- $selectors = append ($settings.previousSelectors | default list) $settings.selector }}
{{- else if include "nswatch.hasPolicies" . }}
{{- /* The chart 0.1 wrote no settings, but its guard names the label. */}}
{{- range lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "nswatch-guard" | dig "spec" "validations" list }}
{{- with regexFind "[^ ]+=[^ ]+$" (.message | default "") }}
{{- $selectors = append $selectors . }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $selectors }}
{{- end }}

{{/* The earlier labels whose namespaces are still served, because the change to tenantLabel is not confirmed. */}}
{{- define "nswatch.previousSelectors" -}}
{{- $current := include "nswatch.selector" . }}
{{- $confirmed := .Values.removal.confirmedLabel | default "" }}
{{- $previous := list }}
{{- if ne $confirmed $current }}
{{- $previous = compact (list $confirmed) }}
{{- with without (include "nswatch.installedSelectors" . | fromJsonArray) $current $confirmed }}
{{- $namespaces := (lookup "v1" "Namespace" "" "").items }}
{{- range $selector := . }}
{{- $label := splitList "=" $selector }}
{{- /* A label that no namespace depends on, such as a typo that was put right, is forgotten. */}}
{{- range $namespaces }}
{{- if and (eq (get .metadata.labels (first $label)) (last $label)) (ne (get .metadata.labels $.Values.tenantLabel.key) $.Values.tenantLabel.value) }}
{{- $previous = append $previous $selector }}
{{- break }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- uniq $previous | toJson }}
{{- end }}

{{- define "nswatch.servedSelectors" -}}
{{- prepend (include "nswatch.previousSelectors" . | fromJsonArray) (include "nswatch.selector" .) | toJson }}
{{- end }}
