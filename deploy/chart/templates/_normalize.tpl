{{/*
Gives each value the type that it is meant to have, whatever --set, --set-string or a pair of quotes
made of it. values.schema.json has checked the value in either form. Every template begins with this.
*/}}
{{- define "nswatch.normalize" -}}
{{- if not .isNormal }}
{{- $_ := set . "isNormal" true }}
{{- include "nswatch.normalize.map" (dict "map" .Values "path" "") }}
{{- end }}
{{- end }}

{{- define "nswatch.normalize.map" -}}
{{- $lists := `^(namespaceWebhooks\.(labels|annotations)|betweenTenants\.(references\.sharedNamespaces|ingress\.(annotations|tlsSecrets)|topics\.allowed|images\.registries))$` }}
{{- range $key, $value := .map }}
{{- $path := print $.path $key }}
{{- if eq $path "global" }}
{{- else if kindIs "invalid" $value }}
{{- /* Helm itself deletes only what values.yaml has a default for. */}}
{{- if regexMatch `^plans\..+\.|^isolation\.resourceQuota\.` $path }}{{ $_ := unset $.map $key }}{{ end }}
{{- else if or (kindIs "slice" $value) (regexMatch $lists $path) }}
{{- $items := list }}
{{- range $item := ternary $value (list $value) (kindIs "slice" $value) }}
{{- /* `--set list={}` makes a list of one empty text. */}}
{{- if ne (toJson $item) `""` }}
{{- $box := dict "[]" $item }}
{{- include "nswatch.normalize.value" (dict "map" $box "key" "[]" "path" (print $path "[]")) }}
{{- $items = append $items (get $box "[]") }}
{{- end }}
{{- end }}
{{- $_ := set $.map $key $items }}
{{- else }}
{{- include "nswatch.normalize.value" (dict "map" $.map "key" $key "path" $path) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "nswatch.normalize.value" -}}
{{- $value := index .map .key }}
{{- $isLabel := regexMatch `(\.labels|\.matchLabels|\.nodeSelector)\.` .path }}
{{- $numbers := `^valuesFormat$|^limits\.objects\.|(Seconds|KiB|m(in|ax)Pods|\.replicas|\.burst|\.concurrent(Calls|Builds)|\.requestsPerSecond|\.port|\.endPort)$` }}
{{- $switches := `^allowUnguarded$|\.(enabled|enforce|restricted|baseline|isolate|keys|rancher|fissionPods\.networkPolicy)$` }}
{{- if kindIs "map" $value }}
{{- include "nswatch.normalize.map" (dict "map" $value "path" (print .path ".")) }}
{{- else if and (not $isLabel) (regexMatch $switches .path) }}
{{- $_ := set .map .key (eq (toString $value | lower) "true") }}
{{- else if and (not $isLabel) (regexMatch $numbers .path) }}
{{- /* A port may have a name. */}}
{{- if and (kindIs "string" $value) (regexMatch `^[0-9.]+$` $value) }}{{ $_ := set .map .key (float64 $value) }}{{ end }}
{{- else if not (kindIs "string" $value) }}
{{- $text := toJson $value }}
{{- if and (contains "." $text) (not (regexMatch `^fissionVersion$|\.storage$|\.(hard|default|defaultRequest|min|max|maxLimitRequestRatio|requests|limits)\.` .path)) }}
{{- fail (printf "%s is the number %s, which may have lost digits that you wrote: put it in quotes" .path $text) }}
{{- end }}
{{- $_ := set .map .key $text }}
{{- end }}
{{- end }}
