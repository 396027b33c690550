{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
{{ include "muster.clusterMetadata" .Release.Namespace }}
    {{- $level := ternary "restricted" "privileged" (empty .Values.webhook.hostNetwork) }}
    pod-security.kubernetes.io/enforce: {{ $level }}
    pod-security.kubernetes.io/warn: {{ $level }}
{{- end }}
