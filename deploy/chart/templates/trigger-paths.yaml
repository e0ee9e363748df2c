{{- include "nswatch.normalize" . -}}
{{- /* These triggers call /fission-function/NAMESPACE/NAME, and Fission pastes the name and the subpath in unchecked. */ -}}
{{- if and (include "nswatch.hasPolicies" .) (include "nswatch.settings" . | fromJson).betweenTenants.enforce }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-trigger-paths
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [timetriggers, kuberneteswatchtriggers, messagequeuetriggers], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.?spec != oldObject.?spec
  variables:
    - name: subpath
      expression: >-
        request.resource.resource == "timetriggers" ? string(object.?spec.?subpath.orValue("")) : ""
  validations:
    - reason: Forbidden
      message: spec.functionref.name must be a function's name, with only letters, digits, "-", "." and "_"
      expression: >-
        object.?spec.?functionref.?name.orValue("").matches("^([a-zA-Z0-9][-a-zA-Z0-9._]*)?$")
    - reason: Forbidden
      message: spec.subpath must start with / or ?, and hold no . or .. segment, which could lead to another function
      expression: >-
        variables.subpath.matches("^($|[/?])") && !variables.subpath.matches("(?i)^[^?#]*(/|%2f)([.]|%2e){1,2}($|[/?#]|%2f)")
    # There the path has no namespace, so the name and the subpath could spell another tenant's function.
    - reason: Forbidden
      message: in the namespace default, spec.subpath may hold only a query, since a path could lead to another tenant's function
      expression: >-
        request.namespace != "default" || variables.subpath.matches("^/?($|[?])")
{{- include "nswatch.bindInTenants" (dict "name" "nswatch-trigger-paths" "root" .) }}
{{- end }}
