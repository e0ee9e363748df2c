{{/* The one Secret that the provisioner may write. Another type could get it a ServiceAccount's token. */}}
{{- define "nswatch-guard-keys" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard-keys
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [secrets], operations: [CREATE, UPDATE]}
  {{- include "nswatch.guard.matchProvisioner" . | nindent 2 }}
  variables:
    {{- include "nswatch.guard.place" (dict "root" . "object" "namespaceObject") | nindent 4 }}
    # The provisioner never gets the right to patch Secrets, so that right marks another grant.
    - name: granted
      expression: >-
        authorizer.group("").resource("secrets").namespace(request.namespace).check("patch").allowed()
  validations:
    - reason: Forbidden
      message: the provisioner may write a Secret only in a namespace labelled {{ include "nswatch.selector" . }}, and not in kube-* or in Fission's own namespace
      expression: >-
        variables.labelled && !variables.reserved || variables.granted
    - reason: Forbidden
      message: the provisioner may write only the Opaque Secret fission-internal-auth, and may not replace one that someone else made
      expression: >-
        object.metadata.name == "fission-internal-auth" && object.type == "Opaque" &&
        (oldObject == null || {{ include "nswatch.guard.wasOurs" . }}) ||
        variables.granted
{{- end }}
