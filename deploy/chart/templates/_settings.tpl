{{/* The resourceQuota and limitRange of the argument, where not empty. YAML lets a quantity be a number; the roles want text. */}}
{{- define "nswatch.resourceLimits" -}}
{{- $limits := dict }}
{{- range $key := list "resourceQuota" "limitRange" }}
{{- with get $ $key }}
{{- $_ := set $limits $key (deepCopy .) }}
{{- end }}
{{- end }}
{{- $quantities := list (dig "resourceQuota" "hard" dict $limits) }}
{{- range dig "limitRange" "limits" list $limits }}
{{- $quantities = concat $quantities (values (omit . "type")) }}
{{- end }}
{{- range $list := $quantities }}
{{- range $resource, $amount := $list }}
{{- $_ := set $list $resource (toJson $amount | trimAll "\"") }}
{{- end }}
{{- end }}
{{- toJson $limits }}
{{- end }}

{{/* As in values.yaml, which a template cannot read, and which `helm upgrade --reuse-values` takes from the older chart. */}}
{{- define "nswatch.defaults" -}}
betweenTenants:
  enforce: false
  ingress: {restricted: false, annotations: [], tlsSecrets: []}
  topics: {restricted: false, allowed: []}
callers: {mode: anyone, audience: nswatch, cacheSeconds: 30}
customer: {serviceAccount: fission-caller}
usage: {enabled: false, intervalSeconds: 10, url: "", tokenSecret: ""}
archives: {keys: true, isolate: false}
{{- end }}

{{/* The values that settings.json repeats, each of them whole. */}}
{{- define "nswatch.settings" -}}
{{- $settings := dict "plans" dict }}
{{- range $key, $defaults := include "nswatch.defaults" . | fromYaml }}
{{- $_ := set $settings $key (get $.Values $key | default dict | deepCopy | mergeOverwrite $defaults) }}
{{- end }}
{{- range $name, $plan := .Values.plans }}
{{- /* An upgrade removes a plan by setting it to null. */}}
{{- if kindIs "map" $plan }}
{{- $_ := set $settings.plans $name (include "nswatch.resourceLimits" $plan | fromJson | merge (omit $plan "resourceQuota" "limitRange")) }}
{{- end }}
{{- end }}
{{- toJson $settings }}
{{- end }}
