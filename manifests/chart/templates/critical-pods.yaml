{{- $classes := list }}
{{- range list .Values.scheduler .Values.webhook }}
{{- if hasPrefix "system-" (.priorityClassName | default "") }}
{{- $classes = append $classes .priorityClassName }}
{{- end }}
{{- end }}
{{- with $classes }}
# GKE admits a system priority class outside kube-system only under a quota that names it.
apiVersion: v1
kind: ResourceQuota
{{ include "muster.metadata" (list $ "muster-critical-pods") }}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ uniq . | toJson }}}
{{- end }}
