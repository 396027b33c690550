{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
{{ include "muster.clusterMetadata" .Release.Namespace }}
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
{{- end }}
