{{- /* It runs after the scheduler's rights are gone, so that nothing is made again behind it. */}}
{{- define "muster.hook" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
apiVersion: v1
kind: ServiceAccount
{{ include "muster.metadata" (list $ "muster-cleanup") }}
  {{- include "muster.hook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.clusterMetadata" "muster-cleanup" }}
  {{- include "muster.hook" 0 | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster-last-good, muster-controls], verbs: [delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ include "muster.store" . }}, verbs: [delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "muster.clusterMetadata" "muster-cleanup" }}
  {{- include "muster.hook" 1 | nindent 2 }}
{{ include "muster.grant" (list $ "ClusterRole" "muster-cleanup") }}
---
apiVersion: batch/v1
kind: Job
{{ include "muster.metadata" (list $ "muster-cleanup") }}
  {{- include "muster.hook" 2 | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "muster.selector" "cleanup" | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- /* The quota that admits a system priority class has gone by now. */}}
      {{- include "muster.pod" (list $ "cleanup" (omit .Values.scheduler "priorityClassName")) | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "muster.container" . | nindent 10 }}
          args: [cleanup, --namespace={{ .Release.Namespace }}]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
