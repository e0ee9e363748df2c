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
  enforce: true
  ingress: {restricted: true, annotations: [], tlsSecrets: ["{namespace}.*"]}
  topics: {restricted: true, allowed: ["{namespace}.*"]}
  images: {registries: []}
callers: {mode: anyone, audience: nswatch, cacheSeconds: 30}
idle: {parkAfterSeconds: 0}
customer: {serviceAccount: fission-caller}
usage: {enabled: false, intervalSeconds: 10, url: "", tokenSecret: ""}
archives: {keys: true, isolate: true, keepSeconds: 604800}
limits:
  objects: {canaryconfigs: 200, environments: 100, functions: 2000, httptriggers: 2000, kuberneteswatchtriggers: 100, messagequeuetriggers: 200, packages: 3000, timetriggers: 500, pods: 2000}
  objectKiB: 128
  packageKiB: 1024
  minPods: 100
  maxPods: 1000
  buildSeconds: 1800
  store: {url: "", passwordSecret: "", caSecret: ""}
isolation:
  fissionPods: {baseline: true, networkPolicy: true, extraIngress: [], extraEgress: []}
removal: {stopSeconds: 40}
{{- end }}

{{/* The prefixes of the package registry, as Fission's chart gave them to the builder manager. They are kept, so that the cluster is asked only once. */}}
{{- define "nswatch.installedRegistries" -}}
{{- if not (hasKey . "registries") }}
{{- $found := list }}
{{- range lookup "apps/v1" "Deployment" .Values.fissionNamespace "buildermgr" | dig "spec" "template" "spec" "containers" list }}
{{- range .env }}
{{- if and .value (has .name (list "PACKAGE_REGISTRY_REPOSITORY_PREFIX" "PACKAGE_REGISTRY_PUBLISHED_PREFIX")) }}
{{- $found = append $found (trim .value) }}
{{- end }}
{{- end }}
{{- end }}
{{- $_ := set . "registries" $found }}
{{- end }}
{{- toJson .registries }}
{{- end }}

{{/* The values that settings.json repeats, each of them whole. */}}
{{- define "nswatch.settings" -}}
{{- $settings := dict "plans" dict }}
{{- range $key, $defaults := include "nswatch.defaults" . | fromYaml }}
{{- $_ := set $settings $key (get $.Values $key | default dict | deepCopy | mergeOverwrite $defaults) }}
{{- end }}
{{- $_ := set $settings "fissionPods" $settings.isolation.fissionPods }}
{{- $_ := set $settings "stopSeconds" $settings.removal.stopSeconds }}
{{- $settings = omit $settings "isolation" "removal" }}
{{- $_ := set $settings.betweenTenants "baselinePods" $settings.fissionPods.baseline }}
{{- $registries := list }}
{{- range concat $settings.betweenTenants.images.registries (include "nswatch.installedRegistries" . | fromJsonArray) }}
{{- $registries = append $registries (trimSuffix "/" .) }}
{{- end }}
{{- $_ := set $settings.betweenTenants.images "registries" (uniq $registries) }}
{{- range $name, $plan := .Values.plans }}
{{- /* An upgrade removes a plan by setting it to null. */}}
{{- if kindIs "map" $plan }}
{{- $plan = deepCopy $plan }}
{{- if hasKey $plan "storage" }}
{{- $_ := set $plan "storage" (toJson $plan.storage | trimAll "\"") }}
{{- end }}
{{- $_ := set $settings.plans $name (include "nswatch.resourceLimits" $plan | fromJson | merge (omit $plan "resourceQuota" "limitRange")) }}
{{- end }}
{{- end }}
{{- toJson $settings }}
{{- end }}
