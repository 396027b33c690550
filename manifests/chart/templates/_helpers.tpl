{{/* Names are fixed, because a cluster has one Muster. */}}

{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
{{- end }}

{{/* The labels of one component: takes its name. */}}
{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The metadata of a cluster-wide object: takes its name. */}}
{{- define "muster.clusterMetadata" -}}
metadata:
  name: {{ . }}
  labels:
    {{- include "muster.labels" . | nindent 4 }}
{{- end }}

{{/* The metadata of an object in Muster's namespace: takes (list $ name). */}}
{{- define "muster.metadata" -}}
{{ include "muster.clusterMetadata" (index . 1) }}
  namespace: {{ (index . 0).Release.Namespace }}
{{- end }}

{{/* Binds a role to the service account of the same name: takes (list $ kind name). */}}
{{- define "muster.grant" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 2 }}, namespace: {{ (index . 0).Release.Namespace }}}
{{- end }}

{{/* Namespace selector terms. */}}
{{- define "muster.notExcluded" -}}
{key: kubernetes.io/metadata.name, operator: NotIn, values: {{ append .Values.webhook.excludedNamespaces .Release.Namespace | uniq | toJson }}}
{{- end }}

{{- define "muster.enforced" -}}
{key: muster.dev/schedule, operator: In, values: [enforce]}
{{- end }}

{{/* What all of Muster's pods share: takes (list $ component values). */}}
{{- define "muster.pod" -}}
{{- $values := index . 2 -}}
serviceAccountName: muster-{{ index . 1 }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with (index . 0).Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with $values.priorityClassName }}
priorityClassName: {{ . }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "muster.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The ConfigMaps of the store, as a list. */}}
{{- define "muster.store" -}}
[muster-memory{{ range until 12 }}, muster-history-{{ . }}{{ end }}{{ range until 3 }}, muster-usage-{{ . }}{{ end }}]
{{- end }}
