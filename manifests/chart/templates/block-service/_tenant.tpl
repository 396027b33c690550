{{/*
What goes in a namespace that uses the service: takes a tenant of all.yaml.
*/}}
{{- define "muster.blocks.tenant" -}}
apiVersion: v1
kind: ConfigMap
{{ include "muster.clusterMetadata" "muster-block-service" }}
  namespace: {{ quote .name }}
data:
  spark.conf: |
    # For spark-submit --properties-file: idle executors go, and their blocks on disk stay.
    spark.kubernetes.driver.annotation.muster.dev/schedule  true
    spark.kubernetes.executor.podTemplateFile               executor.yaml

    spark.shuffle.service.enabled                           true
    spark.shuffle.service.port                              {{ .port }}
    spark.shuffle.service.fetch.rdd.enabled                 true
    spark.dynamicAllocation.enabled                         true
    spark.dynamicAllocation.shuffleTracking.enabled         false

    # Executors share the node's network, so each takes any free port.
    spark.blockManager.port                                 0
    spark.driver.blockManager.port                          7079

    # The driver reads only a file, which it encodes; the others take the encoded form.
    spark.authenticate                                      true
    spark.authenticate.secret.file                          /etc/block-service/key
    spark.kubernetes.driver.secrets.muster-block-service    /etc/block-service
    spark.kubernetes.executor.secretKeyRef._SPARK_AUTH_SECRET  muster-block-service:key-base64
  executor.yaml: |
    apiVersion: v1
    kind: Pod
    metadata:
      labels:
        muster.dev/block-service: "true"
    spec:
      # An executor looks for the service at its own address.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # The group is that of Spark's images, whose working directory it may write.
      securityContext: {runAsUser: {{ .user }}, runAsGroup: 185}
      containers:
        - name: spark-kubernetes-executor
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            - name: BLOCKS_APP_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['spark-app-selector']
            # A directory for each application, which the janitor deletes when it ends.
            - name: SPARK_EXECUTOR_DIRS
              value: /blocks/{{ .name }}/$(BLOCKS_APP_ID)
          volumeMounts:
            - {name: spark-local-dir-blocks, mountPath: /blocks/{{ .name }}}
      volumes:
        - name: spark-local-dir-blocks
          # On a new node, the executor waits until the service's pod has made this.
          hostPath: {path: {{ .directory }}/apps, type: Directory}
---
{{ include "muster.blocks.secret" (list "muster-block-service" .name .key) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.clusterMetadata" "muster-block-janitor" }}
  namespace: {{ quote .name }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "muster.clusterMetadata" "muster-block-janitor" }}
  namespace: {{ quote .name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-block-janitor}
subjects:
  - {kind: ServiceAccount, name: {{ .instance }}, namespace: muster-block-service}
{{- end }}

{{/* Takes (list name namespace key). */}}
{{- define "muster.blocks.secret" -}}
apiVersion: v1
kind: Secret
{{ include "muster.clusterMetadata" (index . 0) }}
  namespace: {{ index . 1 | quote }}
data:
  key: {{ index . 2 | b64enc }}
  key-base64: {{ index . 2 | b64enc | b64enc }}
{{- end }}
