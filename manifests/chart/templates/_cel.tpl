{{/*
CEL for the webhooks and the admission policies. A matchCondition has no variables, so
`[value].all(name, ...)` names a value. The tests below read `pod`, a pod, a pod template or an
operator's object, and `notes`, its annotations. They mirror src/webhook/selection.rs.
*/}}

{{- define "muster.cel.withPod" -}}
[object].all(pod, [pod.metadata.?annotations.orValue({})].all(notes,
{{- . | nindent 2 }}))
{{- end }}

{{/* The pod template of a workload: takes "object" or "oldObject". */}}
{{- define "muster.cel.template" -}}
(has({{ . }}.spec.jobTemplate) ? {{ . }}.spec.jobTemplate.spec.template : {{ . }}.spec.template)
{{- end }}

{{- define "muster.cel.withTemplate" -}}
[{{ include "muster.cel.template" "object" }}].all(pod,
[pod.?metadata.?annotations.orValue({})].all(notes,
{{- . | nindent 2 }}))
{{- end }}

{{- define "muster.cel.named" -}}
pod.spec.schedulerName in {{ toJson .Values.schedulerNames }}
{{- end }}

{{/* Muster may take it from the scheduler that it names. */}}
{{- define "muster.cel.movable" -}}
pod.spec.schedulerName in ['default-scheduler', 'gke.io/optimize-utilization-scheduler'{{ if not (has "yunikorn" .Values.schedulerNames) }}, 'yunikorn'{{ end }}]
&& !has(pod.spec.nodeName)
&& notes[?'muster.dev/schedule'].orValue('').trim().lowerAscii() != 'false'
&& !(request.kind.kind == 'Pod'
  ? object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')
  : request.kind.kind == 'DaemonSet')
{{- end }}

{{/* Takes the map to look in. */}}
{{- define "muster.cel.asks" -}}
('muster.dev/schedule' in {{ . }} || 'muster.dev/gang' in {{ . }})
{{- end }}

{{- define "muster.cel.speaksYuniKorn" -}}
(pod.spec.schedulerName == 'yunikorn'
  || notes.exists(key, key.startsWith('yunikorn.apache.org/'))
  || pod.?metadata.?labels.orValue({}).exists(key, key.startsWith('yunikorn.apache.org/')))
{{- end }}

{{/* The requester may name any submitter: see the role muster-trusted-submitter. */}}
{{- define "muster.cel.mayImpersonate" -}}
authorizer.group('muster.dev').resource('submitters').check('impersonate').allowed()
{{- end }}

{{/* The submitter on record is not, letter for letter, the one that the webhook would write. */}}
{{- define "muster.cel.namesAnother" -}}
'yunikorn.apache.org/user.info' in notes
&& notes['yunikorn.apache.org/user.info'] != '{"user":' + strings.quote(request.userInfo.username)
  + ',"groups":[' + request.userInfo.?groups.orValue([]).map(name, strings.quote(name)).join(',') + ']}'
{{- end }}

{{/* The template is new, or differs by more than `kubectl rollout restart`. */}}
{{- define "muster.cel.rewritten" -}}
(oldObject == null || [{{ include "muster.cel.template" "oldObject" }}].all(old,
  pod.spec != old.spec || pod.?metadata.?labels != old.?metadata.?labels
  || [notes, old.?metadata.?annotations.orValue({})].exists(side, side.exists(key,
    key != 'kubectl.kubernetes.io/restartedAt' && notes[?key] != old.?metadata.?annotations[?key]))))
{{- end }}

{{/* The settings that a template inherits, as in src/webhook/inheritance.rs: takes "object" or "oldObject". */}}
{{- define "muster.cel.inherited" -}}
[{{ . }}.metadata, {{ . }}.spec.?jobTemplate.?metadata.orValue({{ . }}.metadata)].map(own,
  ['muster.dev/schedule', 'muster.dev/gang', 'muster.dev/max-runtime',
    'muster.dev/within', 'muster.dev/prefer-within', 'yunikorn.apache.org/task-groups',
    'yunikorn.apache.org/schedulingPolicyParameters', 'yunikorn.apache.org/allow-preemption',
    'yunikorn.apache.org/queue', 'yunikorn.apache.org/app-id'].map(key, own.?annotations[?key].orValue(''))
  + ['muster.dev/job', 'queue', 'yunikorn.apache.org/queue', 'yunikorn.apache.org/app-id'].map(key, own.?labels[?key].orValue('')))
{{- end }}

{{/* The template may lack something that it inherits. */}}
{{- define "muster.cel.inherits" -}}
!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind in ['Deployment', 'CronJob'])
&& (oldObject == null || request.kind.kind != 'Job')
&& [{{ include "muster.cel.inherited" "object" }}].all(stated,
  oldObject != null && stated != {{ include "muster.cel.inherited" "oldObject" }}
  || stated.exists(values, values.exists(value, value != ''))
  && (oldObject == null || pod != {{ include "muster.cel.template" "oldObject" }}))
{{- end }}

{{/* The object, of an operator's kind, is new, or has another author or runs something else. */}}
{{- define "muster.cel.reauthored" -}}
{{- $controls := dict }}
{{- $copiesLabels := list }}
{{- range include "muster.operatorKinds" . | fromYamlArray }}
{{- $_ := set $controls (printf "%s/%s" .group .kind) .controls }}
{{- if .copiesLabels }}{{ $copiesLabels = append $copiesLabels .group | uniq }}{{ end }}
{{- end -}}
(oldObject == null
  || request.kind.group in {{ toJson $copiesLabels }} && object.metadata.?labels != oldObject.metadata.?labels
  || notes[?'yunikorn.apache.org/user.info'] != oldObject.metadata.?annotations[?'yunikorn.apache.org/user.info']
  || [{{ toJson $controls }}[request.kind.group + '/' + request.kind.kind]].exists(controls,
    [object, oldObject].exists(side, side.?spec.orValue({}).exists(key,
      object.?spec[?key] != oldObject.?spec[?key] && !(key in controls)
      && !([object, oldObject].all(it, type(it.?spec[?key].orValue(0)) == list)
        && object.spec[key].size() == oldObject.spec[key].size()
        && object.spec[key].all(new, type(new) == map && oldObject.spec[key].exists(old, type(old) == map
          && [new, old].all(item, item.all(field, field in controls || new[?field] == old[?field])))))))))
{{- end }}

{{/* One of the object's owners is of an operator's kind, or it has the label that names one. */}}
{{- define "muster.cel.operated" -}}
{{- $kinds := list }}
{{- $labels := list }}
{{- range include "muster.operatorKinds" . | fromYamlArray }}
{{- $kinds = append $kinds (printf "%s/%s" .group .kind) }}
{{- if .label }}{{ $labels = append $labels .label }}{{ end }}
{{- end -}}
(object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion.split('/')[0] + '/' + owner.kind in {{ toJson $kinds }})
  || request.kind.kind != 'Pod' && {{ toJson $labels }}.exists(key, object.metadata.?labels[?key].hasValue()))
{{- end }}

{{/* A kubelet's record of a static pod, which no scheduler placed. */}}
{{- define "muster.cel.mirror" -}}
('system:nodes' in request.userInfo.?groups.orValue([]))
{{- end }}

{{- define "muster.kinds" -}}
{{ .Files.Get "kinds.yaml" }}
{{- end }}

{{- define "muster.operatorKinds" -}}
{{- range include "muster.kinds" . | fromYamlArray }}{{ if hasKey . "controls" }}
- {{ toJson . }}
{{- end }}{{ end }}
{{- end }}

{{/* One rule for each API group, of the kinds that have a field: takes (list $ field rest). */}}
{{- define "muster.rules.kinds" -}}
{{- $groups := dict }}
{{- range include "muster.kinds" (index . 0) | fromYamlArray }}{{ if hasKey . (index $ 1) }}
{{- $_ := set $groups .group (append (get $groups .group | default list) .resource) }}
{{- end }}{{ end }}
{{- range $group, $resources := $groups }}
- {apiGroups: [{{ $group }}], resources: [{{ join ", " $resources }}], {{ index $ 2 }}}
{{- end }}
{{- end }}

{{- define "muster.rules.operators" -}}
{{ include "muster.rules.kinds" (list . "controls" `apiVersions: ["*"], operations: [CREATE, UPDATE]`) }}
{{- end }}

{{- define "muster.rules.pods" -}}
- {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
{{- end }}

{{/* Every built-in kind whose controller copies a template into pods. */}}
{{- define "muster.rules.workloads" -}}
- {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
- {apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
- {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
{{- end }}

{{/* Two maps differ at most in some keys: takes (list new old keys). */}}
{{- define "muster.cel.sameBut" -}}
[{{ index . 0 }}, {{ index . 1 }}].all(side, side.all(key,
  key in {{ toJson (index . 2) }} || {{ index . 0 }}[?key] == {{ index . 1 }}[?key]))
{{- end }}
