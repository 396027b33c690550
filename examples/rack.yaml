# A Job whose two pods need a node each, and must share a rack.
apiVersion: batch/v1
kind: Job
metadata:
  name: allreduce
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        muster.dev/gang: auto
        # Any node label. For a zone, write topology.kubernetes.io/zone.
        muster.dev/within: sandbox.muster.dev/rack
        sandbox.muster.dev/run-for: 10s
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "10"]
          resources:
            requests: {cpu: "6", memory: 1Gi}
