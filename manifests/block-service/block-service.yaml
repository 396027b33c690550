# Spark's own shuffle service on every node, so that blocks outlive their executors.
# It waits for a Secret named block-service: see docs/spark.md.
apiVersion: v1
kind: Namespace
metadata:
  name: muster-blocks
  labels:
    # The service needs the node's network and a directory on it.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: block-janitor
  namespace: muster-blocks
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-block-janitor
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-block-janitor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-block-janitor
subjects:
  - kind: ServiceAccount
    name: block-janitor
    namespace: muster-blocks
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: muster-block-service
value: 1000000000
description: No executor can use a node that lacks the block service, so it goes first.
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: block-service
  namespace: muster-blocks
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: block-service
  template:
    metadata:
      labels:
        app.kubernetes.io/name: block-service
    spec:
      serviceAccountName: block-janitor
      # An executor looks for the service at its own address.
      hostNetwork: true
      priorityClassName: muster-block-service
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        # The user of Spark's official images. Executors must run as the same one.
        runAsUser: 185
        runAsGroup: 185
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: directories
          image: spark:4.0.1
          command: [sh, -ec]
          args:
            - cd /var/lib/muster-blocks; mkdir -p apps registry; chown 185:185 apps registry
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - name: blocks
              mountPath: /var/lib/muster-blocks
      containers:
        - name: service
          image: spark:4.0.1
          command:
            - java
            - -Xmx512m
            - -Dspark.authenticate=true
            - -Dspark.shuffle.service.fetch.rdd.enabled=true
            # Registrations are kept here, so that the service can restart under running jobs.
            - -Dspark.local.dir=/var/lib/muster-blocks/registry
            - -cp
            - /opt/spark/jars/*
            - org.apache.spark.deploy.ExternalShuffleService
          env:
            - name: _SPARK_AUTH_SECRET
              valueFrom:
                secretKeyRef: {name: block-service, key: key-base64}
          ports:
            - name: blocks
              containerPort: 7337
          readinessProbe:
            tcpSocket: {port: blocks}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 768Mi}
            limits: {memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Executors tell the service their own paths, so both must see the same ones.
            - name: blocks
              mountPath: /var/lib/muster-blocks
        - name: janitor
          image: muster:0.1.0
          args: [janitor, /var/lib/muster-blocks/apps]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - name: blocks
              mountPath: /var/lib/muster-blocks
            - name: token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        - name: blocks
          hostPath: {path: /var/lib/muster-blocks, type: DirectoryOrCreate}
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
