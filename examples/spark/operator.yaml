# A Spark Operator application. Muster works out its gang from the sizes below.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pi
  namespace: default
spec:
  type: Python
  mode: cluster
  image: spark:4.0.1
  sparkVersion: 4.0.1
  mainApplicationFile: local:///opt/spark/examples/src/main/python/pi.py
  driver:
    annotations:
      muster.dev/schedule: "true"
    serviceAccount: spark-operator-spark
    memory: 1g
  executor:
    instances: 3
    cores: 2
    memory: 4g
