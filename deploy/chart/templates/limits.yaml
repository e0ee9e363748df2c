{{- include "nswatch.normalize" . -}}
{{- /* An expression: about the length of the JSON of these fields of .of. */ -}}
{{- define "nswatch.size" -}}
size(bytes("%s".format([[{{ range .fields }}dyn({{ $.of }}.?{{ replace "." ".?" . }}.orValue("")), {{ end }}]])))
{{- end }}

{{- $limits := (include "nswatch.settings" . | fromJson).limits }}
{{- if include "nswatch.hasPolicies" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-limits
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [canaryconfigs, environments, functions, httptriggers, kuberneteswatchtriggers, messagequeuetriggers, packages, timetriggers], operations: [CREATE, UPDATE]}
  # The roles must always be able to write a status, or a build's result.
  matchConditions:
    - name: not-fission
      expression: >-
        !request.userInfo.username.startsWith("system:serviceaccount:{{ .Values.fissionNamespace }}:")
  variables:
    - name: isPackage
      expression: request.resource.resource == "packages"
    {{- $fields := list "spec" "metadata.labels" "metadata.annotations" "metadata.finalizers" "metadata.ownerReferences" }}
    # A build's log does not count against its owner's edit.
    - name: size
      expression: >-
        {{ include "nswatch.size" (dict "of" "object" "fields" $fields) }} +
        (oldObject != null && oldObject.?status == object.?status ? 0 : {{ include "nswatch.size" (dict "of" "object" "fields" (list "status")) }})
  # An object that is over a limit already may still be changed, as long as it does not grow.
  validations:
    - reason: Forbidden
      messageExpression: >-
        "the object has about " + string(variables.size / 1024) + " KiB, but the nswatch chart's " + (variables.isPackage ?
        "limits.packageKiB is {{ int $limits.packageKiB }}" : "limits.objectKiB is {{ int $limits.objectKiB }}")
      expression: >-
        variables.size <= 1024 * (variables.isPackage ? {{ int $limits.packageKiB }} : {{ int $limits.objectKiB }}) ||
        oldObject != null && variables.size <= {{ include "nswatch.size" (dict "of" "oldObject" "fields" $fields) }}
    {{- $scale := "InvokeStrategy.ExecutionStrategy" }}
    {{- range $limit, $paths := dict "minPods" (list "poolsize" "retainPods" (print $scale ".MinScale") "minReplicaCount") "maxPods" (list "concurrency" (print $scale ".MaxScale") "maxReplicaCount") }}
    {{- range $paths }}
    {{- $field := printf "?spec.?%s.orValue(0)" (replace "." ".?" .) }}
    - reason: Forbidden
      message: spec.{{ . }} may be at most {{ get $limits $limit | int }}, which is the nswatch chart's limits.{{ $limit }}
      expression: >-
        object.{{ $field }} <= {{ get $limits $limit | int }} || oldObject != null && object.{{ $field }} <= oldObject.{{ $field }}
    {{- end }}
    {{- end }}
{{- include "nswatch.bindInTenants" (dict "name" "nswatch-limits" "root" .) }}
{{- end }}
