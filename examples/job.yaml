# A Job whose four pods start together or not at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        # Hands the pods to Muster as one gang, sized from the Job.
        muster.dev/gang: auto
        # Only the sandbox reads this: its nodes run no containers.
        sandbox.muster.dev/run-for: 10s
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "10"]
          resources:
            requests: {cpu: "2", memory: 1Gi}
