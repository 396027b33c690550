# A gang of unlike pods, declared as task groups: one coordinator and two workers.
# The coordinator starts only once there is room for the workers too.
apiVersion: v1
kind: Pod
metadata:
  name: training-coordinator
  labels:
    applicationId: training
  annotations:
    muster.dev/schedule: "true"
    yunikorn.apache.org/task-group-name: coordinator
    yunikorn.apache.org/task-groups: |
      [
        {"name": "coordinator", "minMember": 1, "minResource": {"cpu": "1", "memory": "1Gi"}},
        {"name": "worker", "minMember": 2, "minResource": {"cpu": "4", "memory": "8Gi"}}
      ]
    # Only the sandbox reads this: its nodes run no containers.
    sandbox.muster.dev/run-for: 10s
spec:
  restartPolicy: Never
  containers:
    - name: coordinator
      image: busybox
      command: [sleep, "10"]
      resources:
        requests: {cpu: "1", memory: 1Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: training-workers
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels:
        applicationId: training
      annotations:
        muster.dev/schedule: "true"
        yunikorn.apache.org/task-group-name: worker
        sandbox.muster.dev/run-for: 10s
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "10"]
          resources:
            requests: {cpu: "4", memory: 8Gi}
