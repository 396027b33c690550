{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "muster.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "muster.labels" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
