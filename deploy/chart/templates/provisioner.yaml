{{- if ne .Values.provisioner.mode "none" }}
{{- $isolation := .Values.isolation }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-provisioner
  {{- include "nswatch.labels" . | nindent 2 }}
# RBAC cannot say "in labelled namespaces only". The guard does.
rules:
  - apiGroups: [""]
    resources: ["namespaces"]
    verbs: ["get","list","watch"{{ if $isolation.podSecurity }},"patch"{{ end }}]
  - apiGroups: [""]
    resources: ["serviceaccounts"]
    verbs: ["get","list","watch","create"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["rolebindings"]
    verbs: ["get","list","watch","create","update","delete"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["clusterroles"]
    verbs: ["bind"]
    # Disabled roles too, since an empty list would mean every ClusterRole.
    resourceNames:
      - nswatch-tenant-caller
      {{- range $name, $role := (.Files.Get "rules.yaml" | fromYaml).roles }}
      {{- if $role.tenant }}
      - nswatch-tenant-{{ $name }}
      {{- end }}
      {{- end }}
  {{- $plans := (include "nswatch.settings" . | fromJson).plans }}
  {{- $ranges := $isolation.limitRange }}
  {{- range $plans }}{{ $ranges = or $ranges .limitRange }}{{ end }}
  {{- /* With any plan there can be an unknown one, whose tenants get a quota that admits no pod. */}}
  {{- range $resource, $wanted := dict "networkpolicies" $isolation.networkPolicy.enabled "resourcequotas" (or $isolation.resourceQuota $plans) "limitranges" $ranges }}
  {{- if $wanted }}
  {{- $group := ternary "networking.k8s.io" "" (eq $resource "networkpolicies") }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ quote $resource }}]
    verbs: ["list","watch","create"]
  - apiGroups: [{{ quote $group }}]
    resources: [{{ quote $resource }}]
    verbs: ["get","update"]
    resourceNames: ["nswatch"]
  {{- end }}
  {{- end }}
  {{- if and $isolation.podSecurity (.Values.namespaceWebhooks).rancher }}
  - apiGroups: ["management.cattle.io"]
    resources: ["projects"]
    verbs: ["updatepsa"]
  {{- end }}
---
# Apart from the role above, so that an upgrade can bind it after its guard is written.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-report
  {{- include "nswatch.labels" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: ["namespaces/status"]
    verbs: ["patch"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create"]
{{- end }}
