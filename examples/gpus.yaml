# A Job whose two pods get two large GPUs each, or none.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-large-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.sandbox.muster.dev
            count: 2
            selectors:
              - cel:
                  expression: device.capacity["gpu.sandbox.muster.dev"].memory.isGreaterThan(quantity("40Gi"))
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        muster.dev/gang: auto
        sandbox.muster.dev/run-for: 10s
    spec:
      restartPolicy: Never
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: two-large-gpus}
      containers:
        - name: worker
          image: busybox
          command: [sleep, "10"]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            claims: [{name: gpus}]
