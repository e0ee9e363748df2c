{{/* The guard on customers, in every namespace. It refuses nothing to anyone who lacks the ClusterRole nswatch-customer. */}}

{{/* An administrator's wildcard covers the mark of a customer, so it is told apart by a verb that this chart never grants. */}}
{{- define "nswatch.guard.customer" -}}
- name: customer
  expression: >-
    authorizer.group("nswatch.fission.io").resource("tenants").namespace(request.namespace).check("use").allowed() &&
    !authorizer.group("nswatch.fission.io").resource("tenants").namespace(request.namespace).check("administer").allowed()
{{- end }}

{{- define "nswatch-guard-customer-secrets" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard-customer-secrets
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}
  variables:
    {{- include "nswatch.guard.customer" . | nindent 4 }}
    - name: secret
      expression: >-
        request.operation == "DELETE" ? oldObject : object
  validations:
    - reason: Forbidden
      message: a customer may not write a Secret whose name starts with fission-internal-auth, which holds the tenant's key
      expression: >-
        !variables.secret.metadata.name.startsWith("fission-internal-auth") || !variables.customer
    # Kubernetes would fill it with a token of any account in the namespace.
    - reason: Forbidden
      message: a customer may not write a Secret of the type kubernetes.io/service-account-token; use kubectl create token {{ (include "nswatch.settings" . | fromJson).customer.serviceAccount }}
      expression: >-
        variables.secret.?type.orValue("") != "kubernetes.io/service-account-token" || !variables.customer
{{- end }}

{{/* Fission copies a podspec into pods that it starts with its own rights. Pod Security covers the other fields. */}}
{{- define "nswatch-guard-customer-pods" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard-customer-pods
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [fission.io], apiVersions: [v1], resources: [environments, functions, messagequeuetriggers], operations: [CREATE, UPDATE]}
  variables:
    {{- include "nswatch.guard.customer" . | nindent 4 }}
  # An update may keep what an administrator has set.
  validations:
    {{- range $spec := list "spec.podspec" "spec.runtime.podspec" "spec.builder.podspec" }}
    {{- $path := printf "?%s" (replace "." ".?" $spec) }}
    {{- $fields := list "serviceAccountName" "serviceAccount" "nodeName" "tolerations" "priorityClassName" "runtimeClassName" }}
    - reason: Forbidden
      message: a customer may not set {{ join ", " $fields | replace ", runtime" " or runtime" }} in {{ $spec }}; ask the cluster's administrator
      expression: >-
        {{ toJson $fields }}.all(field,
          !object.{{ $path }}[?field].hasValue() ||
          oldObject != null && oldObject.{{ $path }}[?field] == object.{{ $path }}[?field]) ||
        !variables.customer
    {{- end }}
{{- end }}
