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

{{/* An expression: the namespace .object has the label .selector. */}}
{{- define "nswatch.guard.hasLabel" -}}
{{ .object }}.metadata.?labels[?{{ splitList "=" .selector | first | toJson }}] == optional.of({{ splitList "=" .selector | last | toJson }})
{{- end }}

{{/* An expression: the provisioner made the object that a request changes. */}}
{{- define "nswatch.guard.wasOurs" -}}
oldObject.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "nswatch"
{{- end }}

{{/* Two variables about the namespace .object, which the request is in or is about. */}}
{{- define "nswatch.guard.place" -}}
- name: reserved
  expression: >-
    {{ .object }}.metadata.name.startsWith("kube-") || {{ .object }}.metadata.name == {{ toJson .root.Values.fissionNamespace }}
- name: labelled
  expression: >-
    {{ include "nswatch.guard.hasLabel" (dict "object" .object "selector" (include "nswatch.selector" .root)) }}
{{- end }}

{{/* The names of the NetworkPolicies for Fission's pods, as in src/provisioning/network.rs. */}}
{{- define "nswatch.podPolicies" -}}
toPods: [nswatch-to-functions, nswatch-to-builders]
fromPods: [nswatch-from-functions, nswatch-from-builders]
toRoles: [nswatch-to-router, nswatch-to-storagesvc, nswatch-to-webhook, nswatch-to-mcp, nswatch-to-other-roles]
{{- end }}

{{/* The names of the isolation objects that these values ask for, by resource. */}}
{{- define "nswatch.isolationObjects" -}}
{{- $settings := include "nswatch.settings" . | fromJson }}
{{- $isolation := .Values.isolation }}
{{- $ranges := $isolation.limitRange }}
{{- range $settings.plans }}{{ $ranges = or $ranges .limitRange }}{{ end }}
{{- $names := dict }}
{{- /* With any plan there can be an unknown one, whose tenants get a quota that admits no pod. */}}
{{- range $resource, $wanted := dict "networkpolicies" $isolation.networkPolicy.enabled "resourcequotas" (or $isolation.resourceQuota $settings.plans) "limitranges" $ranges }}
{{- if $wanted }}{{ $_ := set $names $resource (list "nswatch") }}{{ end }}
{{- end }}
{{- if $settings.fissionPods.networkPolicy }}
{{- with include "nswatch.podPolicies" . | fromYaml }}
{{- $_ := set $names "networkpolicies" (concat (dig "networkpolicies" list $names) .toPods .fromPods .toRoles) }}
{{- end }}
{{- end }}
{{- if $settings.limits.objects }}
{{- $_ := set $names "resourcequotas" (append (dig "resourcequotas" list $names) "nswatch-objects") }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{/* What the provisioner may write inside a namespace. */}}
{{- define "nswatch-guard" -}}
{{- $caller := (include "nswatch.settings" . | fromJson).customer.serviceAccount }}
{{- $subjects := dict "nswatch-caller" $caller }}
{{- $policies := include "nswatch.podPolicies" . | fromYaml }}
{{- $objects := dict "limitranges" (list "nswatch") "resourcequotas" (list "nswatch" "nswatch-objects") "networkpolicies" (concat (list "nswatch") $policies.toPods $policies.fromPods) }}
{{- $inTenant := list "nswatch-caller" }}
{{- $accounts := list $caller }}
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
      - {apiGroups: [""], apiVersions: ["*"], resources: [serviceaccounts, limitranges], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: ["*"], resources: [resourcequotas, resourcequotas/status], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [networking.k8s.io], apiVersions: ["*"], resources: [networkpolicies], operations: [CREATE, UPDATE, DELETE]}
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
    {{- include "nswatch.guard.place" (dict "root" . "object" "namespaceObject") | nindent 4 }}
    - name: revoking
      expression: >-
        variables.deleting && variables.name.startsWith("nswatch-") &&
        {{ include "nswatch.guard.wasOurs" . }}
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
    # Outside tenants, a policy may only say who reaches Fission's own pods, and only where those can run.
    - name: home
      expression: >-
        request.namespace == {{ toJson .Values.fissionNamespace }}
    - name: closing
      expression: >-
        variables.resource == "networkpolicies" && !variables.deleting && !request.namespace.startsWith("kube-") &&
        object.spec.?policyTypes.orValue([]) == ["Ingress"] &&
        (variables.name in {{ toJson $policies.toRoles }}
          ? variables.home && object.spec.?podSelector.?matchExpressions.orValue([]).exists(e, e.key == "svc" && e.operator == "In")
          : variables.name in {{ toJson $policies.toPods }} &&
            object.spec.?podSelector.?matchExpressions.orValue([]).exists(e, e.key == "executorType" && e.operator == "Exists" ||
              e.key == "owner" && e.operator == "In" && e.values == ["buildermgr"]) &&
            (variables.home || authorizer.serviceAccount({{ toJson .Values.fissionNamespace }}, {{ toJson .Values.roles.executor.serviceAccount }})
              .group("apps").resource("deployments").namespace(request.namespace).check("create").allowed()))
  validations:
    - reason: Forbidden
      message: the provisioner may not write in kube-* or in Fission's own namespace
      expression: >-
        !variables.reserved || variables.stock || variables.closing
    - reason: Forbidden
      message: the provisioner may write only in a namespace labelled {{ include "nswatch.selector" . }}
      expression: >-
        variables.labelled || variables.revoking || variables.stock || variables.closing
    - reason: Forbidden
      message: the provisioner may not write an object of this name
      expression: >-
        (variables.resource == "rolebindings"
          ? variables.name in variables.subjects || variables.revoking
          : variables.resource == "serviceaccounts"
            ? request.operation == "CREATE" && variables.name in {{ toJson $accounts }}
            : variables.name in {{ toJson $objects }}[variables.resource] && !(variables.deleting && variables.labelled)) ||
        variables.stock || variables.closing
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

{{/* The executor's bindings outlive the label so that it can clean up. This keeps it to that. */}}
{{- define "nswatch-guard-former-tenants" -}}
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
      message: this namespace is no longer labelled {{ include "nswatch.selector" . }}, so the executor may only delete in it
      expression: >-
        !authorizer.group("nswatch.fission.io").resource("tenants").namespace(request.namespace).check("serve").allowed() ||
        authorizer.group("").resource("replicationcontrollers").namespace(request.namespace).check("create").allowed()
{{- end }}

{{/* Where the provisioner may record an Event. */}}
{{- define "nswatch-guard-events" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard-events
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # This chart grants nothing on events.k8s.io.
    matchPolicy: Exact
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [events], operations: [CREATE]}
  {{- include "nswatch.guard.matchProvisioner" . | nindent 2 }}
  variables:
    {{- include "nswatch.guard.place" (dict "root" . "object" "namespaceObject") | nindent 4 }}
  validations:
    # An event recorder also needs to patch, which the cluster-wide grant leaves out.
    - reason: Forbidden
      message: the provisioner may record an Event only in a namespace labelled {{ include "nswatch.selector" . }}, and not in kube-* or in Fission's own namespace
      expression: >-
        variables.labelled && !variables.reserved ||
        authorizer.group("").resource("events").namespace(request.namespace).check("patch").allowed()
{{- end }}

{{/* Each account speaks for its own roles only, and leaves other programs' Leases alone. */}}
{{- define "nswatch-guard-leases" -}}
{{- $roles := dict }}
{{- range $account, $own := include "nswatch.accounts" . | fromJson }}
{{- $_ := set $roles (printf "system:serviceaccount:%s:%s" $.Values.fissionNamespace $account) $own }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard-leases
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # Nodes renew their Leases all the time, in another namespace.
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.fissionNamespace }}}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: role
      expression: >-
        request.userInfo.username in {{ keys $roles | sortAlpha | toJson }}
  variables:
    - name: deleting
      expression: request.operation == "DELETE"
    - name: lease
      expression: >-
        variables.deleting ? oldObject : object
    - name: role
      expression: >-
        variables.lease.metadata.?labels[?"nswatch.fission.io/role"].orValue("")
    - name: own
      expression: >-
        {{ toJson $roles }}[request.userInfo.username]
  validations:
    # Leader election needs to update a Lease, which this chart never grants.
    - reason: Forbidden
      message: an account may write only a Lease named nswatch-ROLE-*, with the label nswatch.fission.io/role=ROLE, for a role of its own
      expression: >-
        variables.lease.metadata.name.startsWith("nswatch-" + variables.role + "-") && (variables.deleting || variables.role in variables.own) ||
        authorizer.group("coordination.k8s.io").resource("leases").namespace(request.namespace).name(variables.lease.metadata.name).check("update").allowed()
{{- end }}

{{/* A trigger role makes tokens of its own account for the router. This keeps a stolen token from making a lasting one. */}}
{{- define "nswatch-guard-tokens" -}}
{{- $audience := (include "nswatch.settings" . | fromJson).callers.audience }}
{{- $users := list }}
{{- range include "nswatch.roles" . | fromJson }}
{{- if .calls }}
{{- $users = append $users (printf "system:serviceaccount:%s:%s" $.Values.fissionNamespace .serviceAccount) }}
{{- end }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatch-guard-tokens
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.fissionNamespace }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [serviceaccounts/token], operations: [CREATE]}
  matchConditions:
    - name: trigger-role
      expression: >-
        request.userInfo.username in {{ uniq $users | toJson }}
  validations:
    - reason: Forbidden
      message: a trigger role may make a token only for the nswatch chart's callers.audience, and for at most a day
      expression: >-
        object.spec.?audiences.orValue([]) == [{{ toJson $audience }}] && object.spec.?expirationSeconds.orValue(0) <= 86400
{{- end }}
