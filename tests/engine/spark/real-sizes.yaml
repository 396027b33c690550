# What real Spark asked Kubernetes for. Each case is one run of spark-submit in cluster mode.
# `settings` are the lines of the driver's spark.properties that were given or that bear on size.
# The containers are those of an executor pod as the API server stored it.
- spark: 4.0.1
  settings: |
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  driverMemory: 1408Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "1408Mi"}}}
- spark: 4.0.1
  settings: |
    spark.kubernetes.memoryOverheadFactor=0.4
    spark.kubernetes.resource.type=python
  driverMemory: 1433Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "1433Mi"}}}
- spark: 4.0.1
  settings: |
    spark.executor.cores=4
    spark.executor.instances=3
    spark.executor.memory=512m
    spark.kubernetes.executor.request.cores=500m
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  driverMemory: 1408Mi
  executors: 3
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "500m", "memory": "896Mi"}}}
- spark: 4.0.1
  settings: |
    spark.driver.memory=5g
    spark.executor.cores=5
    spark.executor.memory=10G
    spark.executor.pyspark.memory=1g
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
    spark.memory.offHeap.size=1g
  driverMemory: 5632Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "5", "memory": "11Gi"}}}
- spark: 4.0.1
  settings: |
    spark.executor.memory=4g
    spark.executor.pyspark.memory=500
    spark.kubernetes.memoryOverheadFactor=0.4
    spark.kubernetes.resource.type=python
    spark.memory.offHeap.enabled=true
    spark.memory.offHeap.size=1g
  driverMemory: 1433Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "7258Mi"}}}
- spark: 4.0.1
  settings: |
    spark.driver.memoryOverhead=1g
    spark.executor.memory=2500000k
    spark.executor.memoryOverhead=700
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
    spark.memory.offHeap.enabled=TRUE
    spark.memory.offHeap.size=300000000
  driverMemory: 2Gi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "3427Mi"}}}
- spark: 4.0.1
  settings: |
    spark.executor.instances=1
    spark.executor.memory=7gb
    spark.kubernetes.memoryOverheadFactor=0.29
    spark.kubernetes.resource.type=python
  driverMemory: 1408Mi
  executors: 1
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "9246Mi"}}}
- spark: 4.0.1
  settings: |
    spark.driver.memoryOverheadFactor=0.7
    spark.executor.memory=3000m
    spark.executor.memoryOverheadFactor=0.57
    spark.kubernetes.memoryOverheadFactor=0.5
    spark.kubernetes.resource.type=python
  driverMemory: 1740Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "4709Mi"}}}
- spark: 4.0.1
  settings: |
    spark.driver.memoryOverheadFactor=0.9
    spark.executor.memory=6g
    spark.kubernetes.memoryOverheadFactor=0.4
    spark.kubernetes.resource.type=python
  driverMemory: 1945Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "8601Mi"}}}
- spark: 4.0.1
  settings: |
    spark.executor.memory=1t
    spark.executor.minMemoryOverhead=200g
    spark.kubernetes.executor.limit.cores=3
    spark.kubernetes.executor.request.cores=1.5
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  driverMemory: 1408Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1500m", "memory": "1224Gi"}}}
- spark: 4.0.1
  settings: |
    spark.dynamicAllocation.enabled=true
    spark.dynamicAllocation.initialExecutors=4
    spark.dynamicAllocation.minExecutors=2
    spark.executor.instances=3
    spark.executor.minMemoryOverhead=128m
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  driverMemory: 1408Mi
  executors: 4
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "1152Mi"}}}
- spark: 4.0.1
  settings: |
    spark.dynamicAllocation.enabled=true
    spark.dynamicAllocation.maxExecutors=9
    spark.dynamicAllocation.minExecutors=3
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  driverMemory: 1408Mi
  executors: 3
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "1408Mi"}}}
- spark: 4.0.1
  settings: |
    spark.dynamicAllocation.minExecutors=5
    spark.executor.resource.gpu.amount=2
    spark.executor.resource.gpu.discoveryScript=/gpus.sh
    spark.executor.resource.gpu.vendor=nvidia.com
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
    spark.task.resource.gpu.amount=2
  driverMemory: 1408Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "1408Mi", "nvidia.com/gpu": "2"}}}
- spark: 4.0.1
  settings: |
    spark.kubernetes.executor.label.team=ads
    spark.kubernetes.executor.node.selector.pool=big
    spark.kubernetes.executor.podTemplateContainerName=spark
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.node.selector.kubernetes.io/os=linux
    spark.kubernetes.resource.type=java
  template: |
    apiVersion: v1
    kind: Pod
    metadata:
      labels:
        version: 1
    spec:
      nodeSelector:
        pool: batch
        spot: true
      tolerations:
        - {key: spot, operator: Exists, effect: NoSchedule}
      initContainers:
        - name: fetch
          image: fetch
          resources: {requests: {cpu: 4, memory: 64Mi}}
        - name: proxy
          image: proxy
          restartPolicy: Always
          resources: {requests: {cpu: 0.1, memory: 32Mi}}
      containers:
        - name: logs
          image: logs
          resources:
            limits: {cpu: 250m, memory: 100Mi}
        - name: spark
          env:
          resources:
            requests: {cpu: 9, memory: 9Gi, ephemeral-storage: 10Gi}
  driverMemory: 1408Mi
  executors: 2
  spec:
    nodeSelector: {"kubernetes.io/os": "linux", "pool": "big", "spot": "true"}
    tolerations: [{"effect": "NoSchedule", "key": "spot", "operator": "Exists"}]
    initContainers:
      - {"resources": {"requests": {"cpu": "4", "memory": "64Mi"}}}
      - {"resources": {"requests": {"cpu": "100m", "memory": "32Mi"}}, "restartPolicy": "Always"}
    containers:
      - {"resources": {"requests": {"cpu": "250m", "memory": "100Mi"}}}
      - {"resources": {"requests": {"cpu": "1", "ephemeral-storage": "10Gi", "memory": "1408Mi"}}}
- spark: 4.0.1
  settings: |
    spark.executor.instances=1
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  template: |
    apiVersion: v1
    kind: Pod
    spec:
      hostNetwork: true
      containers:
        - name: first
          resources:
            requests: {cpu: 9}
            limits: {example.com/fpga: 2}
        - name: second
          image: second
          resources:
            requests: {memory: 1G}
  driverMemory: 1408Mi
  executors: 1
  spec:
    containers:
      - {"resources": {"requests": {"memory": "1G"}}}
      - {"resources": {"requests": {"cpu": "1", "example.com/fpga": "2", "memory": "1408Mi"}}, "ports": [{"hostPort": 7079, "protocol": "TCP"}]}
- spark: 4.0.1
  settings: |
    spark.blockManager.port=0
    spark.driver.blockManager.port=7079
    spark.executor.instances=1
    spark.kubernetes.executor.podTemplateContainerName=absent
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  template: |
    apiVersion: v1
    kind: Pod
    spec:
      hostNetwork: true
      containers:
        - name: first
          resources:
            requests: {cpu: 9}
            limits: {example.com/fpga: 2}
        - name: second
          image: second
          resources:
            requests: {memory: 1G}
  driverMemory: 1408Mi
  executors: 1
  spec:
    containers:
      - {"resources": {"requests": {"memory": "1G"}}}
      - {"resources": {"requests": {"cpu": "1", "example.com/fpga": "2", "memory": "1408Mi"}}}
- spark: 3.5.7
  settings: |
    spark.executor.instances=7
    spark.executor.memory=8g
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  driverMemory: 1408Mi
  executors: 7
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "9011Mi"}}}
- spark: 3.5.7
  settings: |
    spark.executor.memory=4g
    spark.executor.pyspark.memory=2g
    spark.kubernetes.memoryOverheadFactor=0.4
    spark.kubernetes.resource.type=python
    spark.memory.offHeap.enabled=true
    spark.memory.offHeap.size=512m
  driverMemory: 1433Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "8294Mi"}}}
- spark: 3.5.7
  settings: |
    spark.driver.minMemoryOverhead=1g
    spark.executor.minMemoryOverhead=1g
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  driverMemory: 1408Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "1408Mi"}}}
- spark: 4.3.0
  settings: |
    spark.executor.cores=4
    spark.executor.memory=16g
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  driverMemory: 1408Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "4", "memory": "18022Mi"}}}
- spark: 4.3.0
  settings: |
    spark.dynamicAllocation.enabled=true
    spark.dynamicAllocation.initialExecutors=3
    spark.executor.memory=2g
    spark.executor.pyspark.memory=1g
    spark.kubernetes.memoryOverheadFactor=0.4
    spark.kubernetes.resource.type=python
  driverMemory: 1433Mi
  executors: 3
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "3891Mi"}}}
- spark: 4.3.0
  settings: |
    spark.executor.memory=2gi
    spark.kubernetes.memoryOverheadFactor=0.1
    spark.kubernetes.resource.type=java
  driverMemory: 1408Mi
  executors: 2
  spec:
    containers:
      - {"resources": {"requests": {"cpu": "1", "memory": "2432Mi"}}}
