{{/* The guard on Namespace objects. Both policies are there even while nothing grants such a write. */}}

{{/* Variables that list the labels and annotations that a write changes, less those in .ours and those of webhooks. */}}
{{- define "nswatch.guard.changedKeys" -}}
{{- range $field := list "labels" "annotations" }}
{{- $free := concat (dig $field list ($.root.Values.namespaceWebhooks | default dict)) (dig $field list $.ours) }}
- name: {{ $field }}
  expression: >-
    (object.metadata.?{{ $field }}.orValue({}).filter(key, object.metadata.{{ $field }}[?key] != oldObject.metadata.?{{ $field }}[?key]) +
    oldObject.metadata.?{{ $field }}.orValue({}).filter(key, !object.metadata.?{{ $field }}[?key].hasValue()))
    .filter(key, !(key in {{ $free | default list | toJson }}))
{{- end }}
{{- end }}

{{/* Validations that keep a namespace's metadata as it was. The argument is their message. */}}
{{- define "nswatch.guard.sameMetadata" -}}
# An owner reference would let the garbage collector delete the namespace.
- reason: Forbidden
  message: {{ . }}
  expression: >-
    object.metadata.?finalizers == oldObject.metadata.?finalizers &&
    object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
    object.metadata.?generateName == oldObject.metadata.?generateName
{{- range $field := list "labels" "annotations" }}
- reason: Forbidden
  message: {{ $ }}
  messageExpression: >-
    {{ toJson $ }} + "; if a webhook made this change, list " + string(variables.{{ $field }}[0]) + " in the nswatch chart's namespaceWebhooks.{{ $field }}"
  expression: size(variables.{{ $field }}) == 0
{{- end }}
{{- end }}

{{- define "nswatch-guard-namespaces" -}}
{{- $level := "pod-security.kubernetes.io/enforce" }}
{{- $only := "the provisioner may change nothing on a namespace but its Pod Security level, to the profile's" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard-namespaces
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces], operations: [UPDATE]}
  {{- include "nswatch.guard.matchProvisioner" . | nindent 2 }}
  variables:
    {{- include "nswatch.guard.place" (dict "root" . "object" "oldObject") | nindent 4 }}
    {{- include "nswatch.guard.changedKeys" (dict "root" . "ours" (dict "labels" (list $level))) | trim | nindent 4 }}
  validations:
    - reason: Forbidden
      message: the provisioner may not write in kube-* or in Fission's own namespace
      expression: >-
        !variables.reserved
    - reason: Forbidden
      message: the provisioner may write only in a namespace labelled {{ include "nswatch.selector" . }}
      expression: variables.labelled
    - reason: Forbidden
      message: the provisioner may not lower a namespace's Pod Security level
      expression: >-
        oldObject.metadata.?labels[?{{ toJson $level }}] != optional.of("restricted")
    - reason: Forbidden
      message: {{ $only }}
      expression: >-
        object.metadata.?labels[?{{ toJson $level }}] == optional.of({{ toJson .Values.isolation.podSecurity }})
    {{- include "nswatch.guard.sameMetadata" $only | nindent 4 }}
{{- end }}

{{/* A write to the status of a namespace can also change its metadata. */}}
{{- define "nswatch-guard-status" -}}
{{- $only := "the provisioner may change nothing in a namespace's status but the condition FissionServed" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard-status
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces/status], operations: [UPDATE]}
  {{- include "nswatch.guard.matchProvisioner" . | nindent 2 }}
  variables:
    {{- include "nswatch.guard.place" (dict "root" . "object" "oldObject") | nindent 4 }}
    {{- include "nswatch.guard.changedKeys" (dict "root" . "ours" dict) | trim | nindent 4 }}
    - name: before
      expression: oldObject.?status.?conditions.orValue([])
    - name: after
      expression: object.?status.?conditions.orValue([])
  validations:
    - reason: Forbidden
      message: the provisioner may not write in kube-* or in Fission's own namespace
      expression: >-
        !variables.reserved
    - reason: Forbidden
      message: outside a namespace labelled {{ include "nswatch.selector" . }}, the provisioner may only turn an existing condition FissionServed to False
      expression: >-
        variables.labelled ||
        variables.before.exists(c, c.type == "FissionServed") &&
        variables.after.filter(c, c.type == "FissionServed").map(c, c.status) == ["False"]
    - reason: Forbidden
      message: {{ $only }}
      expression: >-
        object.?status.?phase == oldObject.?status.?phase &&
        variables.after.filter(c, c.type != "FissionServed") == variables.before.filter(c, c.type != "FissionServed")
    {{- include "nswatch.guard.sameMetadata" $only | nindent 4 }}
{{- end }}
