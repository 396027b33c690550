{{- define "muster.flowSchema" -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "muster.clusterMetadata" .name }}
spec:
  matchingPrecedence: {{ .precedence }}
  priorityLevelConfiguration: {name: {{ .level }}}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ .account }}, namespace: {{ .namespace }}}
      resourceRules:
        - {apiGroups: [{{ .group | quote }}], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- end -}}
# The levels that kube-scheduler has. Without these, a lease renewal would queue behind tenants.
{{ include "muster.flowSchema" (dict "name" "muster-leader-election" "precedence" 200 "level" "leader-election" "account" "muster-scheduler" "group" "coordination.k8s.io" "namespace" .Release.Namespace) }}
---
{{ include "muster.flowSchema" (dict "name" "muster-scheduler" "precedence" 800 "level" "workload-high" "account" "muster-scheduler" "group" "*" "namespace" .Release.Namespace) }}
---
{{ include "muster.flowSchema" (dict "name" "muster-webhook" "precedence" 800 "level" "muster-webhook" "account" "muster-webhook" "group" "*" "namespace" .Release.Namespace) }}
---
# A level of its own, or the webhook's reads could wait for the seats of the creates that wait for it.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
{{ include "muster.clusterMetadata" "muster-webhook" }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 5
    limitResponse: {type: Queue, queuing: {queues: 1, handSize: 1, queueLengthLimit: 1000}}
