{{/* `helm upgrade --reuse-values` leaves out the values that an older chart lacked, so those are read as (.Values.a).b, or from nswatch.settings. */}}

{{/* Not managed-by=nswatch: that label marks what the provisioner made, and may delete. */}}
{{- define "nswatch.labels" -}}
labels:
  app.kubernetes.io/part-of: nswatch
{{- end }}

{{/* The minor number of Fission's release, or nothing if it is not known. It is kept, so that the cluster is asked only once. */}}
{{- define "nswatch.knownRelease" -}}
{{- if not (hasKey . "knownRelease") }}
{{- $version := .Values.fissionVersion }}
{{- if not $version }}
{{- $version = lookup "apps/v1" "Deployment" .Values.fissionNamespace "executor" | dig "metadata" "labels" "chart" "" }}
{{- end }}
{{- $_ := set . "knownRelease" (regexFind "(^|-)v?1[.](2[2-9]|[3-9][0-9])($|[.])" $version | regexFind "[0-9]{2}") }}
{{- end }}
{{- .knownRelease }}
{{- end }}

{{/* An unknown release gets the rights of all, up to the newest. */}}
{{- define "nswatch.fissionRelease" -}}
{{- include "nswatch.knownRelease" . | default "27" }}
{{- end }}

{{/* The enabled roles, each with its entry of rules.yaml for Fission's release, and its serviceAccount. */}}
{{- define "nswatch.roles" -}}
{{- $roles := dict }}
{{- range $name, $rules := (.Files.Get "rules.yaml" | fromYaml).roles }}
{{- $role := get $.Values.roles $name | default dict }}
{{- if $role.enabled }}
{{- range $change := $rules.changes }}
{{- if ge (include "nswatch.fissionRelease" $ | int) (int $change.from) }}
{{- $_ := set $rules "tenant" (concat $rules.tenant ($change.moreInTenant | default list)) }}
{{- with $change.informers }}
{{- $_ := set $rules "informers" (merge . (ternary $rules.informers dict (empty (include "nswatch.knownRelease" $)))) }}
{{- end }}
{{- end }}
{{- end }}
{{- $_ := set $roles $name (set $rules "serviceAccount" $role.serviceAccount) }}
{{- end }}
{{- end }}
{{- toJson $roles }}
{{- end }}

{{- define "nswatch.provisionerAccount" -}}
{{- ternary .Values.provisioner.serviceAccount .Values.roles.executor.serviceAccount (eq .Values.provisioner.mode "separate") }}
{{- end }}

{{/* Not empty if the cluster has the API that the policies need. `helm template` knows of no kinds, so then it is taken to. */}}
{{- define "nswatch.hasPolicies" -}}
{{- if or (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") (not (or (.Capabilities.APIVersions.Has "v1/Pod") .Values.allowUnguarded)) }}true{{ end }}
{{- end }}

{{/* The accounts in Fission's namespace, each with the roles that run under it. */}}
{{- define "nswatch.accounts" -}}
{{- $accounts := dict }}
{{- if ne .Values.provisioner.mode "none" }}
{{- $_ := set $accounts (include "nswatch.provisionerAccount" .) (list "provisioner") }}
{{- end }}
{{- range $name, $role := include "nswatch.roles" . | fromJson }}
{{- if not $role.inTenant }}
{{- $_ := set $accounts $role.serviceAccount (append (dig $role.serviceAccount list $accounts) $name) }}
{{- end }}
{{- end }}
{{- toJson $accounts }}
{{- end }}

{{/* The subjects of a binding: the accounts that run one of .roles, or all of them. */}}
{{- define "nswatch.subjects" -}}
subjects:
  {{- range $account, $roles := include "nswatch.accounts" .root | fromJson }}
  {{- $wanted := not $.roles }}
  {{- range $.roles }}{{ $wanted = or $wanted (has . $roles) }}{{ end }}
  {{- if $wanted }}
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $.root.Values.fissionNamespace }}}
  {{- end }}
  {{- end }}
{{- end }}

{{/* A binding for .roles, and the start of its ClusterRole, or Role in Fission's namespace. The caller adds the rules. */}}
{{- define "nswatch.grant" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ include "nswatch.grant.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
{{ include "nswatch.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
{{ include "nswatch.grant.metadata" . }}
rules:
{{- end }}

{{- define "nswatch.grant.metadata" -}}
metadata:
  name: {{ .name }}
  {{- if eq .kind "Role" }}
  namespace: {{ quote .root.Values.fissionNamespace }}
  {{- end }}
  {{- include "nswatch.labels" .root | nindent 2 }}
{{- end }}

{{/* A policy's binding. With an operator, In or NotIn, it holds only in or only outside namespaces with .selectors. */}}
{{- define "nswatch.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}{{ .suffix }}
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
  {{- if .operator }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        {{- range .selectors }}
        - key: {{ splitList "=" . | first | quote }}
          operator: {{ $.operator }}
          values: [{{ splitList "=" . | last | quote }}]
        {{- end }}
  {{- end }}
{{- end }}

{{/* Binds the policy .name in every namespace that is served. A selector cannot say "or", so each label has a binding. */}}
{{- define "nswatch.bindInTenants" -}}
{{- range $index, $selector := include "nswatch.servedSelectors" .root | fromJsonArray }}
---
{{ include "nswatch.policyBinding" (dict "name" $.name "suffix" (ternary "" (printf "-previous-%d" $index) (eq $index 0)) "operator" "In" "selectors" (list $selector)) }}
{{- end }}
{{- end }}
