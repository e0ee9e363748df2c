{{- include "nswatch.normalize" . -}}
{{- if eq .Values.provisioner.mode "separate" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .Values.provisioner.serviceAccount }}
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
{{- if .Values.provisioner.image }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nswatch-provisioner
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
spec:
  replicas: {{ int .Values.provisioner.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: nswatch-provisioner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nswatch-provisioner}
    spec:
      serviceAccountName: {{ quote .Values.provisioner.serviceAccount }}
      imagePullSecrets: {{ toJson .Values.provisioner.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.provisioner.nodeSelector }}
      tolerations: {{ toJson .Values.provisioner.tolerations }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: provisioner
          image: {{ quote .Values.provisioner.image }}
          command: [nswatch]
          args:
            - provision
            - --fission-namespace={{ .Values.fissionNamespace }}
            - --selector={{ include "nswatch.selector" . }}
            - --removal={{ .Values.removal.strategy }}
          resources: {{ toJson .Values.provisioner.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
{{- end }}
