{{- include "nswatch.normalize" . -}}
{{- /* The rights that the router needs to admit calls, and to give routes an owner. */ -}}
{{- $settings := include "nswatch.settings" . | fromJson }}
{{- if or .Values.roles.router.enabled .Values.roles.storagesvc.enabled }}
{{- include "nswatch.grant" (dict "root" . "name" "nswatch-review-callers" "kind" "ClusterRole" "roles" (list "router" "storagesvc")) }}
  # A customer's upload has a token, even where calls need none.
  - apiGroups: ["authentication.k8s.io"]
    resources: ["tokenreviews"]
    verbs: ["create"]
  - apiGroups: ["authorization.k8s.io"]
    resources: ["subjectaccessreviews"]
    verbs: ["create"]
  - nonResourceURLs: ["/openid/v1/jwks"]
    verbs: ["get"]
{{- end }}
{{- if eq $settings.callers.mode "authenticated" }}
{{- range $name, $role := include "nswatch.roles" . | fromJson }}
{{- if $role.calls }}
{{- include "nswatch.grant" (dict "root" $ "name" (print "nswatch-invoke-" $name) "kind" "ClusterRole" "roles" (list $name)) }}
  # Everywhere, since static namespaces have triggers too.
  - apiGroups: ["fission.io"]
    resources: ["functions"]
    verbs: ["invoke"]
{{- include "nswatch.grant" (dict "root" $ "name" (print "nswatch-token-" $name) "kind" "Role" "roles" (list $name)) }}
  - apiGroups: [""]
    resources: ["serviceaccounts/token"]
    verbs: ["create"]
    resourceNames: [{{ quote $role.serviceAccount }}]
{{- end }}
{{- end }}
{{- else if and $settings.betweenTenants.enforce .Values.roles.router.enabled }}
{{- include "nswatch.grant" (dict "root" . "name" "nswatch-read-sources" "kind" "ClusterRole" "roles" (list "router")) }}
  # Where a call to /fission-function/ is not signed, a pod's address says whose it is.
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list","watch"]
{{- end }}
{{- if .Values.roles.router.enabled }}
{{- include "nswatch.grant" (dict "root" . "name" "nswatch-routes" "kind" "Role" "roles" (list "router")) }}
  # The record of who owns each route. The router creates it by an apply, which RBAC can hold to one name.
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: ["list","watch","create","patch"]
    resourceNames: ["nswatch-routes"]
{{- end }}
