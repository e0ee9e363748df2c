{{- include "nswatch.normalize" . -}}
{{- if and (include "nswatch.hasPolicies" .) .Values.betweenTenants.references.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-references
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [functions, packages, kuberneteswatchtriggers], operations: [CREATE, UPDATE]}
  variables:
    - name: allowed
      expression: >-
        [request.namespace] + {{ toJson .Values.betweenTenants.references.sharedNamespaces }}
  # An update may keep a reference that the object already had, so that one made
  # before the policy can still be built, changed and finalized.
  validations:
    {{- $hint := "must be this object's own namespace, or one in the nswatch chart's betweenTenants.references.sharedNamespaces" }}
    {{- range $field := list "environment.namespace" "package.packageref.namespace" }}
    {{- $path := printf "?spec.?%s" (replace "." ".?" $field) }}
    - reason: Forbidden
      message: spec.{{ $field }} {{ $hint }}
      expression: >-
        object.{{ $path }}.orValue("") in variables.allowed + [""] ||
        oldObject != null && oldObject.{{ $path }} == object.{{ $path }}
    {{- end }}
    {{- range $field := list "secrets" "configmaps" }}
    - reason: Forbidden
      message: each namespace in spec.{{ $field }} {{ $hint }}
      expression: >-
        object.?spec.?{{ $field }}.orValue(null) == null ||
        object.spec.{{ $field }}.all(reference, reference.?namespace.orValue("") in variables.allowed + [""]) ||
        oldObject != null && oldObject.?spec.?{{ $field }} == object.?spec.?{{ $field }}
    {{- end }}
    # Here an empty namespace means every namespace.
    - reason: Forbidden
      message: spec.namespace {{ $hint }}
      expression: >-
        request.resource.resource != "kuberneteswatchtriggers" ||
        object.?spec.?namespace.orValue("") in variables.allowed ||
        oldObject != null && oldObject.?spec == object.?spec
{{- include "nswatch.bindInTenants" (dict "name" "nswatch-references" "root" .) }}
{{- end }}
