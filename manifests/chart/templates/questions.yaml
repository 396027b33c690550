# How tenants ask Muster: they create a Question in a dry run, and the webhook writes the answer
# into it. None is ever stored. Unlike an APIService, this leaves discovery and the deletion of
# namespaces working while Muster is down.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
{{ include "muster.clusterMetadata" "questions.muster.dev" }}
spec:
  group: muster.dev
  scope: Cluster
  names: {kind: Question, singular: question, plural: questions}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            answer: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.clusterMetadata" "muster-questions" }}
rules:
  - {apiGroups: [muster.dev], resources: [questions], verbs: [create]}
---
# Anyone may ask. The webhook decides what they are told.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "muster.clusterMetadata" "muster-questions" }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-questions}
subjects:
  - {kind: Group, apiGroup: rbac.authorization.k8s.io, name: "system:authenticated"}
