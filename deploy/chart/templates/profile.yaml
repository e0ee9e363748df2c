{{- include "nswatch.normalize" . -}}
{{- define "nswatch.networkPolicy" -}}
podSelector: {}
policyTypes: [Ingress{{ if .Values.isolation.networkPolicy.egress }}, Egress{{ end }}]
ingress:
  - from: [{podSelector: {}}]
  {{- /* The router may use any port, since a container function chooses its own. A pod with an image volume has no fetcher. */}}
  {{- range $component, $ports := dict "router" list "executor" (list 8000 8888) "buildermgr" (list 8000 8001) }}
  - from:
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote $.Values.fissionNamespace }}}}
        podSelector: {matchLabels: {svc: {{ $component }}}}
    {{- with $ports }}
    ports:
      {{- range . }}
      - {protocol: TCP, port: {{ . }}}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range .Values.isolation.networkPolicy.extraIngress }}
  - {{ toJson . }}
  {{- end }}
{{- with .Values.isolation.networkPolicy.egress }}
egress: {{ toJson . }}
{{- end }}
{{- end }}

{{- /* Under Cilium no ipBlock covers a node, so only a rule with no address reaches an API server that runs on one. */}}
{{- $apiServerPorts := list }}
{{- if .Capabilities.APIVersions.Has "cilium.io/v2" }}
{{- range lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes" | dig "ports" (list (dict "port" 443) (dict "port" 6443)) }}
{{- $apiServerPorts = append $apiServerPorts (int .port) }}
{{- end }}
{{- end }}

{{- $bindings := list }}
{{- range $name, $role := include "nswatch.roles" . | fromJson }}
{{- if $role.tenant }}
{{- $bindings = append $bindings (merge (dict "role" $name) (pick $role "serviceAccount" "inTenant")) }}
{{- end }}
{{- end }}
{{- $profile := dict "version" 1 "fissionNamespace" .Values.fissionNamespace "revokeAfterSeconds" (int .Values.removal.revokeAfterSeconds) "bindings" $bindings }}

{{- $isolation := include "nswatch.resourceLimits" .Values.isolation | fromJson }}
{{- with .Values.isolation.podSecurity }}
{{- $_ := set $isolation "podSecurity" . }}
{{- end }}
{{- if .Values.isolation.networkPolicy.enabled }}
{{- $_ := set $isolation "networkPolicy" (include "nswatch.networkPolicy" . | fromYaml) }}
{{- end }}
{{- with $isolation }}
{{- $_ := set $profile "isolation" . }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nswatch
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
data:
  profile.json: |
    {{- toPrettyJson $profile | nindent 4 }}
  settings.json: |
    {{- include "nswatch.settings" . | fromJson | merge (dict "version" 2
      "selector" (include "nswatch.selector" .)
      "confirmedSelector" (.Values.removal.confirmedLabel | default "")
      "previousSelectors" (include "nswatch.previousSelectors" . | fromJsonArray)
      "removal" .Values.removal.strategy
      "fissionRelease" (include "nswatch.fissionRelease" . | int)
      "fissionPods" (dict "apiServerPorts" $apiServerPorts)
      "provisioner" .Values.provisioner.mode
      "routes" .Values.betweenTenants.routes)
      | toPrettyJson | nindent 4 }}
