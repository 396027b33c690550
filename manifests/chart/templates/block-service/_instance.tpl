{{/*
One namespace's service on every node: takes (list $ tenant). It runs outside that namespace, whose
users could otherwise change it.
*/}}
{{- define "muster.blocks.instance" -}}
{{- $root := index . 0 }}
{{- $values := $root.Values.blockService }}
{{- with index . 1 -}}
apiVersion: v1
kind: ServiceAccount
{{ include "muster.clusterMetadata" .instance }}
  namespace: muster-block-service
automountServiceAccountToken: false
---
{{ include "muster.blocks.secret" (list .instance "muster-block-service" .key) }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "muster.clusterMetadata" .instance }}
  namespace: muster-block-service
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: block-service, app.kubernetes.io/instance: {{ quote .name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: block-service, app.kubernetes.io/instance: {{ quote .name }}}
      annotations:
        checksum/inputs: {{ $root.Files.Get "BlockService.java" | cat .key | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .instance }}
      hostNetwork: true
      priorityClassName: muster-block-services
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .nodeSelector | toJson }}
      tolerations: [{operator: Exists}]
      imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
      securityContext:
        runAsUser: {{ .user }}
        runAsGroup: 185
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: directories
          image: {{ quote $values.sparkImage }}
          command: [sh, -ec, "cd /node; mkdir -p -m 700 apps registry; chown {{ .user }} apps registry"]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: node, mountPath: /node}
      containers:
        - name: service
          image: {{ quote $values.sparkImage }}
          command:
            - java
            - -XX:MaxRAMPercentage=33
            - -Dspark.authenticate=true
            - -Dspark.shuffle.service.enabled=true
            - -Dspark.shuffle.service.port={{ .port }}
            - -Dspark.shuffle.service.fetch.rdd.enabled=true
            # Registrations are kept here, so that the service can restart under running jobs.
            - -Dspark.local.dir=/registry
            - -cp
            - /opt/spark/jars/*
            - org.codehaus.janino.SimpleCompiler
            - /launcher/BlockService.java
            - BlockService
          env:
            - name: _SPARK_AUTH_SECRET
              valueFrom:
                secretKeyRef: {name: {{ .instance }}, key: key-base64}
          ports:
            - {name: blocks, containerPort: {{ .port }}}
          readinessProbe:
            tcpSocket: {port: blocks}
            periodSeconds: 5
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Executors tell the service their own paths, so both must see the same ones.
            - {name: node, subPath: apps, mountPath: /blocks/{{ .name }}}
            - {name: node, subPath: registry, mountPath: /registry}
            - {name: launcher, mountPath: /launcher}
        - name: janitor
          {{- include "muster.container" $root | nindent 10 }}
          args: [janitor, /blocks, --idle-time={{ $values.idleTime }}]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            - {name: node, subPath: apps, mountPath: /blocks/{{ .name }}}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: node
          hostPath: {path: {{ .directory }}, type: DirectoryOrCreate}
        - name: launcher
          configMap: {name: launcher}
        # For the janitor alone. The service, which listens on the network, gets no token.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
{{- end }}
{{- end }}
