# The executor pod template for the block service. It goes with block-service.conf.
apiVersion: v1
kind: Pod
metadata:
  labels:
    muster.dev/block-service: "true"
spec:
  # An executor looks for the service at its own address.
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  containers:
    - name: spark-kubernetes-executor
      env:
        - name: BLOCKS_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: BLOCKS_APP_ID
          valueFrom:
            fieldRef:
              fieldPath: metadata.labels['spark-app-selector']
        # A directory for each application, which the janitor deletes when it ends.
        - name: SPARK_EXECUTOR_DIRS
          value: /var/lib/muster-blocks/apps/$(BLOCKS_NAMESPACE)/$(BLOCKS_APP_ID)
      volumeMounts:
        - name: spark-local-dir-blocks
          mountPath: /var/lib/muster-blocks/apps
  volumes:
    - name: spark-local-dir-blocks
      # On a new node, the executor waits until the service's pod has made this.
      hostPath:
        path: /var/lib/muster-blocks/apps
        type: Directory
