# The executor pod template for spot.conf. Spark has no setting for tolerations.
apiVersion: v1
kind: Pod
spec:
  tolerations:
    - key: spot
      operator: Exists
      effect: NoSchedule
  securityContext:
    # Lets Spark's user write to a new claim.
    fsGroup: 185
  containers:
    - name: spark-kubernetes-executor
