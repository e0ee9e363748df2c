{{/* Not managed-by=nswatch: that label marks what the provisioner made, and may delete. */}}
{{- define "nswatch.labels" -}}
labels:
  app.kubernetes.io/part-of: nswatch
{{- end }}

{{/* The enabled roles, each with its entry of rules.yaml and its serviceAccount. */}}
{{- define "nswatch.roles" -}}
{{- $roles := dict }}
{{- range $name, $rules := (.Files.Get "rules.yaml" | fromYaml).roles }}
{{- $role := get $.Values.roles $name }}
{{- if $role.enabled }}
{{- $_ := set $roles $name (set $rules "serviceAccount" $role.serviceAccount) }}
{{- end }}
{{- end }}
{{- toJson $roles }}
{{- end }}

{{- define "nswatch.provisionerAccount" -}}
{{- ternary .Values.provisioner.serviceAccount .Values.roles.executor.serviceAccount (eq .Values.provisioner.mode "separate") }}
{{- end }}

{{/* Not empty if the cluster has the API that the policies need. */}}
{{- define "nswatch.hasPolicies" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}true{{ end }}
{{- end }}

{{/* A policy's binding. With an operator, In or NotIn, it holds only in or only outside tenants. */}}
{{- define "nswatch.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
  {{- if .operator }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - key: {{ .label.key | quote }}
          operator: {{ .operator }}
          values: [{{ .label.value | quote }}]
  {{- end }}
{{- end }}
