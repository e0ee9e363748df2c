{{- include "nswatch.normalize" . -}}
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
  {{- range $resource, $names := include "nswatch.isolationObjects" . | fromJson }}
  {{- $group := ternary "networking.k8s.io" "" (eq $resource "networkpolicies") }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ quote $resource }}]
    verbs: ["list","watch","create"]
  - apiGroups: [{{ quote $group }}]
    resources: [{{ quote $resource }}]
    verbs: ["get","update"]
    resourceNames: {{ toJson $names }}
  {{- $limits := list }}
  {{- range $names }}
  {{- if or (hasPrefix "nswatch-from-" .) (eq . "nswatch-objects") }}{{ $limits = append $limits . }}{{ end }}
  {{- end }}
  {{- with $limits }}
  # For a static namespace that loses the label.
  - apiGroups: [{{ quote $group }}]
    resources: [{{ quote $resource }}]
    verbs: ["delete"]
    resourceNames: {{ toJson . }}
  {{- end }}
  {{- if has "nswatch-objects" $names }}
  - apiGroups: [""]
    resources: ["resourcequotas/status"]
    verbs: ["update"]
    resourceNames: ["nswatch-objects"]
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
