{{- range $name := list "muster-scheduler" "muster-webhook" }}
apiVersion: v1
kind: ServiceAccount
{{ include "muster.metadata" (list $ $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "muster.clusterMetadata" $name }}
{{ include "muster.grant" (list $ "ClusterRole" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "muster.metadata" (list $ $name) }}
{{ include "muster.grant" (list $ "Role" $name) }}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.clusterMetadata" "muster-scheduler" }}
rules:
  # Creates and deletes placeholders, and deletes the victims of preemption.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # Reads the end of a Spark driver's log for its failed tasks.
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # Ends what has passed its max-runtime, and holds Jobs back. The policy muster-scheduler-edits confines these patches.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  # Taints a node for a swap, and marks an exclusion.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, update]}
  # Binds volumes that wait for their first consumer.
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch, patch, update]}
  - {apiGroups: [""], resources: [namespaces, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  # Allocates devices, and makes the claim behind an extended resource that a class serves.
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaimtemplates, devicetaintrules], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch, create, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  # Sizes a gang from a Spark driver's settings or from its owner, and asks a workload whether it wants more pods.
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  {{- include "muster.rules.kinds" (list . "kind" "verbs: [get]") | trim | nindent 2 }}
  # Suspends an operator's object past its max-runtime. The policy muster-scheduler-suspends confines these patches.
  {{- include "muster.rules.kinds" (list . "suspend" "verbs: [patch]") | trim | nindent 2 }}
  # Says what it did, and hears of an autoscaler's scale-up.
  - {apiGroups: [""], resources: [events], verbs: [create, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.metadata" (list $ "muster-scheduler") }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster], verbs: [get, list, watch, update]}
  # RBAC cannot limit a POST to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster, muster-controls], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster-last-good], verbs: [create, update, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ include "muster.store" . }}, verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.clusterMetadata" "muster-webhook" }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # Reads an executor's driver, and a workload for its gang and its author.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  {{- include "muster.rules.kinds" (list . "kind" "verbs: [get]") | trim | nindent 2 }}
  # Asks whether a requester is a workload's operator, and what someone who asks may see.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # Publishes its CA, and turns the entries for YuniKorn's pods on and off.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [zz-muster]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [yunikorn-admission-controller-mutations]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.metadata" (list $ "muster-webhook") }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster, muster-last-good], verbs: [get, list, watch]}
  # Finds the leader and asks it on a tenant's behalf, and stores the controls that it allows.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster-controls], verbs: [create, patch]}
  {{- if eq .Values.certificates.source "self-managed" }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [muster-webhook-certs], verbs: [get, list, watch, create, patch]}
  {{- end }}
---
# Its holders may submit in anyone's name, even while the webhook is down.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.clusterMetadata" "muster-trusted-submitter" }}
rules:
  - {apiGroups: [muster.dev], resources: [submitters], verbs: [impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "muster.clusterMetadata" "muster-trusted-controllers" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-trusted-submitter}
subjects:
  - {kind: ServiceAccount, name: muster-scheduler, namespace: {{ .Release.Namespace }}}
  - {kind: User, apiGroup: rbac.authorization.k8s.io, name: "system:kube-controller-manager"}
  {{- range list "job" "cronjob" "deployment" "replicaset" "statefulset" "daemon-set" "replication" }}
  - {kind: ServiceAccount, name: {{ . }}-controller, namespace: kube-system}
  {{- end }}
