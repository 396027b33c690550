{{- if or .Values.queues .Values.settings }}
apiVersion: v1
kind: ConfigMap
{{ include "muster.metadata" (list $ "muster") }}
  annotations:
    # An upgrade that forgets the values must not take the queues away.
    helm.sh/resource-policy: keep
data:
  {{- with .Values.queues }}
  queues.yaml: {{ toJson . }}
  {{- end }}
  {{- with .Values.settings }}
  settings.yaml: {{ toJson . }}
  {{- end }}
{{- end }}
