{{- include "nswatch.normalize" . -}}
{{- /* A variable: the entries of an allow-list, as they read for this tenant. */ -}}
{{- define "nswatch.allowList" -}}
- name: {{ .name }}
  expression: >-
    {{ toJson .entries }}.map(entry, string(entry).replace("{namespace}", request.namespace))
{{- end }}

{{- /* An expression: the text .value matches the allow-list .name. */ -}}
{{- define "nswatch.allows" -}}
variables.{{ .name }}.exists(entry, entry.endsWith("*") ? {{ .value }}.startsWith(entry.substring(0, size(entry) - 1)) : {{ .value }} == entry)
{{- end }}

{{- /* An expression for the end of a refusal. */ -}}
{{- define "nswatch.allowed" -}}
" (allowed here: " + (size(variables.{{ . }}) == 0 ? "none" : variables.{{ . }}.join(", ")) + ")"
{{- end }}

{{- $rules := (include "nswatch.settings" . | fromJson).betweenTenants }}
{{- if and (include "nswatch.hasPolicies" .) $rules.ingress.restricted }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-ingress
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [httptriggers], operations: [CREATE, UPDATE]}
  # A trigger made before the policy may still be changed in other ways, as a canary's weights are.
  matchConditions:
    - name: ingress
      expression: object.?spec.?createingress.orValue(false) == true || object.?spec.?routeConfig.?provider.orValue("") in ["ingress", "gateway"]
    - name: ingress-changes
      expression: >-
        oldObject == null
        {{- range list "createingress" "ingressconfig" "routeConfig" }} ||
        object.?spec.?{{ . }} != oldObject.?spec.?{{ . }}
        {{- end }}
  variables:
    {{- include "nswatch.allowList" (dict "name" "annotations" "entries" $rules.ingress.annotations) | nindent 4 }}
    {{- include "nswatch.allowList" (dict "name" "secrets" "entries" $rules.ingress.tlsSecrets) | nindent 4 }}
  validations:
    {{- range list "ingressconfig" "routeConfig" }}
    - reason: Forbidden
      messageExpression: >-
        "each key of spec.{{ . }}.annotations must match the nswatch chart's betweenTenants.ingress.annotations" + {{ include "nswatch.allowed" "annotations" }}
      expression: >-
        object.spec.?{{ . }}.?annotations.orValue(null) == null ||
        object.spec.{{ . }}.annotations.all(key, {{ include "nswatch.allows" (dict "name" "annotations" "value" "key") }})
    - reason: Forbidden
      messageExpression: >-
        "spec.{{ . }}.tls must match the nswatch chart's betweenTenants.ingress.tlsSecrets" + {{ include "nswatch.allowed" "secrets" }}
      expression: >-
        object.spec.?{{ . }}.?tls.orValue("") == "" || {{ include "nswatch.allows" (dict "name" "secrets" "value" (printf "object.spec.%s.tls" .)) }}
    {{- end }}
{{- include "nswatch.bindInTenants" (dict "name" "nswatch-ingress" "root" .) }}
{{- end }}

{{- if and (include "nswatch.hasPolicies" .) $rules.topics.restricted }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-topics
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # Of any messageQueueType and mqtkind, since Fission's Kafka role looks at neither.
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [messagequeuetriggers], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.?spec != oldObject.?spec
  variables:
    {{- include "nswatch.allowList" (dict "name" "topics" "entries" $rules.topics.allowed) | nindent 4 }}
  validations:
    {{- range list "topic" "respTopic" "errorTopic" }}
    - reason: Forbidden
      messageExpression: >-
        "spec.{{ . }} must match the nswatch chart's betweenTenants.topics.allowed" + {{ include "nswatch.allowed" "topics" }}
      expression: >-
        object.?spec.?{{ . }}.orValue("") == "" || object.spec.?mqtkind.orValue("") == "keda" && !object.spec.{{ . }}.contains(".") ||
        {{ include "nswatch.allows" (dict "name" "topics" "value" (print "object.spec." .)) }}
    {{- end }}
{{- include "nswatch.bindInTenants" (dict "name" "nswatch-topics" "root" .) }}
{{- end }}
