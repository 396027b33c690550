image:
  # No image is published. Build the Dockerfile, push it, and name it here.
  repository: muster
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The names that Muster answers to. The webhook gives pods the first.
schedulerNames: [muster]

# The text of queues.yaml and settings.yaml: helm --set-file queues=queues.yaml.
# With both empty the chart leaves the ConfigMap `muster` to you, and no upgrade touches it.
queues: ""
settings: ""

# Render the namespace too. For plain YAML; with Helm, pass --create-namespace.
createNamespace: false

logFormat: text

scheduler:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  extraArgs: []

webhook:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 64Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  extraArgs: []
  # For a control plane that cannot reach pods' addresses: EKS with Calico or a Cilium overlay.
  hostNetwork: false
  # On the host's network, both must be free on the node.
  port: 9443
  metricsPort: 9090
  timeoutSeconds: 10
  # Pods here are never changed, nor are those in Muster's own namespace.
  excludedNamespaces: [kube-system]

certificates:
  # self-managed, cert-manager or provided: see webhook-certs/.
  source: self-managed
  # cert-manager: your own issuer, such as {kind: ClusterIssuer, name: internal}.
  issuerRef: {}
  # provided: a kubernetes.io/tls Secret in Muster's namespace, and the PEM of its CA.
  secretName: muster-webhook-tls
  caBundle: ""

# Spark's shuffle service on every node, so that blocks outlive their executors.
blockService:
  # Each has an instance of its own: `etl: true`, or `etl: {port: 7338, user: 5000, nodeSelector: {pool: etl}}`.
  namespaces: {}
  # Any image with Java on its PATH and Spark's jars in /opt/spark/jars.
  sparkImage: spark:4.0.1
  # Of one instance on one node. A third of the memory limit is its heap.
  resources:
    requests: {cpu: 100m, memory: 768Mi}
    limits: {memory: 1536Mi}
  # How long blocks are kept once their application has no pod and is not known to have ended.
  idleTime: 3d

serviceMonitor:
  enabled: false
  labels: {}
