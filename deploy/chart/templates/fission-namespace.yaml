{{- include "nswatch.normalize" . -}}
{{- /* What Fission's accounts may do in their own namespace. grant.yaml binds the roles on Leases. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatch-profile
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: ["configmaps"]
    verbs: ["get","list","watch"]
    resourceNames: ["nswatch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nswatch-profile
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nswatch-profile}
{{ include "nswatch.subjects" (dict "root" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatch-announce
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
# Never update: the guard takes that right for the sign of another grant.
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["create","patch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatch-announcements
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
rules:
  - apiGroups: ["coordination.k8s.io"]
    resources: ["leases"]
    verbs: ["list","watch","delete"]
