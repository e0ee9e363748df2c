{{- include "nswatch.normalize" . -}}
{{- /* The rights that tenants' keys and the isolation of archives need. grant.yaml binds nswatch-write-keys, after its guard. */ -}}
{{- $archives := (include "nswatch.settings" . | fromJson).archives }}
{{- if $archives.keys }}
{{- include "nswatch.grant" (dict "root" . "name" "nswatch-read-keys" "kind" "ClusterRole" "roles" (list "executor" "buildermgr" "storagesvc" "provisioner")) }}
  # The master, which Fission gives these roles already, and the keys derived from it.
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["list","watch"]
    resourceNames: ["fission-internal-auth"]
{{- if ne .Values.provisioner.mode "none" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatch-write-keys
  {{- include "nswatch.labels" . | nindent 2 }}
# RBAC cannot limit a creation to one name. The guard does.
rules:
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["create"]
  - apiGroups: [""]
    resources: ["secrets"]
    verbs: ["get","update"]
    resourceNames: ["fission-internal-auth"]
{{- end }}
{{- end }}
{{- if and $archives.isolate .Values.roles.storagesvc.enabled }}
{{- include "nswatch.grant" (dict "root" . "name" "nswatch-read-addresses" "kind" "ClusterRole" "roles" (list "storagesvc")) }}
  # Where requests are not signed, a pod's address says whose they are.
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list","watch"]
{{- end }}
