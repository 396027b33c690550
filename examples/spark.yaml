# A pretend Spark application for `muster sandbox`, with the task groups that Spark Operator writes.
# Muster places three placeholders, then the driver. The driver then creates its executors, and each
# takes a placeholder's room.
apiVersion: v1
kind: Pod
metadata:
  name: pi-driver
  labels:
    spark-app-selector: spark-pi
    spark-app-name: pi
    spark-role: driver
  annotations:
    muster.dev/schedule: "true"
    yunikorn.apache.org/task-group-name: spark-driver
    yunikorn.apache.org/task-groups: |
      [
        {"name": "spark-driver", "minMember": 1, "minResource": {"cpu": "1", "memory": "1408Mi"}},
        {"name": "spark-executor", "minMember": 3, "minResource": {"cpu": "2", "memory": "4Gi"}}
      ]
    # The rest tells the sandbox how to play the driver.
    sandbox.muster.dev/run-for: 10s
    sandbox.muster.dev/executors: "3"
    sandbox.muster.dev/executor-template: |
      metadata:
        annotations:
          yunikorn.apache.org/task-group-name: spark-executor
      spec:
        containers:
          - name: spark-kubernetes-executor
            image: spark:4.0.1
            resources:
              requests: {cpu: "2", memory: 4Gi}
spec:
  restartPolicy: Never
  containers:
    - name: spark-kubernetes-driver
      image: spark:4.0.1
      resources:
        requests: {cpu: "1", memory: 1408Mi}
