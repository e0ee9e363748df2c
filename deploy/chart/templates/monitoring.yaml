{{- include "nswatch.normalize" . -}}
{{- $monitor := (.Values.monitoring).podMonitor | default dict }}
{{- if $monitor.enabled }}
{{- $port := $monitor.port | default 8079 | int }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nswatch
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
    {{- with $monitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchExpressions:
      - key: svc
        operator: In
        values:
          {{- range include "nswatch.roles" . | fromJson }}
          {{- with .svc }}
          - {{ . }}
          {{- end }}
          {{- end }}
  podTargetLabels: [svc]
  podMetricsEndpoints:
    # Fission's pods do not declare this port, so the address is built from the pod's IP.
    # Prometheus finds a pod once for each container and port, and merges equal targets.
    - path: /metrics
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_ip], regex: "([^:]+)", replacement: "${1}:{{ $port }}", targetLabel: __address__}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_ip], regex: "(.*:.*)", replacement: "[${1}]:{{ $port }}", targetLabel: __address__}
        - {action: labeldrop, regex: container}
{{- end }}

{{- $dashboard := (.Values.monitoring).dashboard | default dict }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nswatch-dashboard
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
    {{- merge (dict) ($dashboard.labels | default dict) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  nswatch-tenant.json: {{ .Files.Get "dashboard.json" | toJson }}
{{- end }}

{{- $rule := (.Values.monitoring).prometheusRule | default dict }}
{{- if $rule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nswatch
  namespace: {{ quote .Values.fissionNamespace }}
  {{- include "nswatch.labels" . | nindent 2 }}
    {{- with $rule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
