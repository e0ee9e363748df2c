{{/*
The guard. Values enter its CEL as JSON, which CEL reads as literals. Variables are
evaluated on demand, so provisioning a tenant never reaches an authorizer call.
*/}}

{{/* The executor stays confined when another account provisions, so that a change of mode opens no gap. */}}
{{- define "nswatch.guard.matchProvisioner" -}}
{{- $users := list }}
{{- range uniq (list .Values.roles.executor.serviceAccount (include "nswatch.provisionerAccount" .)) }}
{{- $users = append $users (printf "system:serviceaccount:%s:%s" $.Values.fissionNamespace .) }}
{{- end -}}
matchConditions:
  - name: provisioner
    expression: >-
      request.userInfo.username in {{ toJson $users }}
{{- end }}

{{/* What the provisioner may write inside a namespace. */}}
{{- define "nswatch.guard" -}}
{{- $subjects := dict }}
{{- $inTenant := list }}
{{- $accounts := list }}
{{- range $name, $role := include "nswatch.roles" . | fromJson }}
{{- if $role.tenant }}
{{- $_ := set $subjects (print "nswatch-" $name) $role.serviceAccount }}
{{- end }}
{{- if $role.inTenant }}
{{- $inTenant = append $inTenant (print "nswatch-" $name) }}
{{- $accounts = append $accounts $role.serviceAccount }}
{{- end }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [rolebindings], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [""], apiVersions: ["*"], resources: [serviceaccounts, resourcequotas, limitranges], operations: [CREATE, UPDATE]}
      - {apiGroups: [networking.k8s.io], apiVersions: ["*"], resources: [networkpolicies], operations: [CREATE, UPDATE]}
  {{- include "nswatch.guard.matchProvisioner" . | nindent 2 }}
  variables:
    - name: resource
      expression: request.resource.resource
    - name: deleting
      expression: request.operation == "DELETE"
    - name: name
      expression: >-
        (variables.deleting ? oldObject : object).metadata.name
    - name: subjects
      expression: >-
        {{ toJson $subjects }}
    - name: reserved
      expression: >-
        request.namespace.startsWith("kube-") || request.namespace == {{ toJson .Values.fissionNamespace }}
    - name: labelled
      expression: >-
        namespaceObject.metadata.?labels[?{{ toJson .Values.tenantLabel.key }}] == optional.of({{ toJson .Values.tenantLabel.value }})
    - name: revoking
      expression: >-
        variables.deleting && variables.name.startsWith("nswatch-") &&
        oldObject.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "nswatch"
    # At start, stock Fission gives the fetcher and builder of each static namespace an
    # account and a Role. This chart never grants the right to create Roles, so that
    # right marks the namespaces where another grant already allows this.
    - name: stock
      expression: >-
        request.operation == "CREATE" && !request.namespace.startsWith("kube-") &&
        (variables.resource == "serviceaccounts"
          ? variables.name in ["fission-fetcher", "fission-builder"]
          : variables.resource == "rolebindings" && object.roleRef.kind == "Role" && has(object.subjects) &&
            object.subjects.all(s, s.kind == "ServiceAccount" && s.name in ["fission-fetcher", "fission-builder"] &&
              s.?namespace.orValue("") == request.namespace)) &&
        authorizer.group("rbac.authorization.k8s.io").resource("roles").namespace(request.namespace).check("create").allowed()
  validations:
    - reason: Forbidden
      message: the provisioner may not write in kube-* or in Fission's own namespace
      expression: >-
        !variables.reserved || variables.stock
    - reason: Forbidden
      message: the provisioner may write only in a namespace labelled {{ .Values.tenantLabel.key }}={{ .Values.tenantLabel.value }}
      expression: >-
        variables.labelled || variables.revoking || variables.stock
    - reason: Forbidden
      message: the provisioner may not write an object of this name
      expression: >-
        (variables.resource == "rolebindings"
          ? variables.name in variables.subjects || variables.revoking
          : variables.resource == "serviceaccounts"
            ? request.operation == "CREATE" && variables.name in {{ toJson $accounts }}
            : variables.name == "nswatch") ||
        variables.stock
    - reason: Forbidden
      message: the RoleBinding nswatch-ROLE must bind the ClusterRole nswatch-tenant-ROLE to that role's ServiceAccount alone
      expression: >-
        variables.resource != "rolebindings" || variables.deleting || !(variables.name in variables.subjects) ||
        (object.roleRef.kind == "ClusterRole" &&
          object.roleRef.name == "nswatch-tenant-" + variables.name.substring(8) &&
          has(object.subjects) && size(object.subjects) == 1 &&
          object.subjects[0].kind == "ServiceAccount" &&
          object.subjects[0].name == variables.subjects[variables.name] &&
          object.subjects[0].?namespace.orValue("") ==
            (variables.name in {{ toJson $inTenant }} ? request.namespace : {{ toJson .Values.fissionNamespace }}))
{{- end }}

{{/* What the provisioner may change on a Namespace. It is there even while nothing grants such a change. */}}
{{- define "nswatch.guard.namespaces" -}}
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
    - name: level
      expression: >-
        "pod-security.kubernetes.io/enforce"
    - name: before
      expression: oldObject.metadata.labels
    - name: after
      expression: object.metadata.labels
  validations:
    - reason: Forbidden
      message: the provisioner may not write in kube-* or in Fission's own namespace
      expression: >-
        !request.name.startsWith("kube-") && request.name != {{ toJson .Values.fissionNamespace }}
    - reason: Forbidden
      message: the provisioner may write only in a namespace labelled {{ .Values.tenantLabel.key }}={{ .Values.tenantLabel.value }}
      expression: >-
        {{ toJson .Values.tenantLabel.key }} in variables.before &&
        variables.before[{{ toJson .Values.tenantLabel.key }}] == {{ toJson .Values.tenantLabel.value }}
    - reason: Forbidden
      message: the provisioner may not lower a namespace's Pod Security level
      expression: >-
        !(variables.level in variables.before) || variables.before[variables.level] != "restricted"
    # An owner reference would let the garbage collector delete the namespace.
    - reason: Forbidden
      message: the provisioner may change nothing on a namespace but its Pod Security level, to the profile's
      expression: >-
        variables.level in variables.after && variables.after[variables.level] == {{ toJson .Values.isolation.podSecurity }} &&
        variables.after.all(key, key == variables.level || key in variables.before && variables.before[key] == variables.after[key]) &&
        variables.before.all(key, key in variables.after) &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
{{- end }}

{{/* The executor's bindings outlive the label so that it can clean up. This keeps it to that. */}}
{{- define "nswatch.guard.formerTenants" -}}
{{- $written := dict }}
{{- range $role := include "nswatch.roles" . | fromJson }}
{{- if and (not $role.inTenant) (eq $role.serviceAccount $.Values.roles.executor.serviceAccount) }}
{{- range $rule := $role.tenant }}
{{- if or (has "create" $rule.verbs) (has "update" $rule.verbs) (has "patch" $rule.verbs) }}
{{- range $group := $rule.apiGroups }}
{{- $_ := set $written $group (concat (dig $group list $written) $rule.resources | uniq | sortAlpha) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard-former-tenants
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range $group, $resources := $written }}
      - {apiGroups: [{{ quote $group }}], apiVersions: ["*"], resources: {{ toJson $resources }}, operations: [CREATE, UPDATE]}
      {{- end }}
  matchConditions:
    - name: executor
      expression: >-
        request.userInfo.username == {{ printf "system:serviceaccount:%s:%s" .Values.fissionNamespace .Values.roles.executor.serviceAccount | toJson }}
  validations:
    # Fission's own chart, like cluster-admin, lets the executor create ReplicationControllers,
    # and this one does not. So a namespace that another grant serves is left alone.
    - reason: Forbidden
      message: this namespace is no longer labelled {{ .Values.tenantLabel.key }}={{ .Values.tenantLabel.value }}, so the executor may only delete in it
      expression: >-
        !authorizer.group("nswatch.fission.io").resource("tenants").namespace(request.namespace).check("serve").allowed() ||
        authorizer.group("").resource("replicationcontrollers").namespace(request.namespace).check("create").allowed()
{{- end }}
