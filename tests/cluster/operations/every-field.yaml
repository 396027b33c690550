# A node and a pod that set each field that Muster reads, each to a value of its own.
apiVersion: v1
kind: Node
metadata:
  name: full
  labels: {zone: a}
spec:
  unschedulable: true
  taints: [{key: spot, value: "yes", effect: NoSchedule}, {key: new, effect: NoExecute}]
status:
  allocatable: {cpu: 7500m, memory: 30Gi, example.com/gpu: "4"}
  features: {supplementalGroupsPolicy: true}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: -5}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: heavy}
handler: heavy
overhead: {podFixed: {cpu: 100m}}
---
apiVersion: v1
kind: Pod
metadata: {generateName: gated-, namespace: default}
spec:
  hostUsers: false
  schedulingGates: [{name: first}, {name: second}]
  containers: [{name: main, image: pause}]
---
apiVersion: v1
kind: Pod
metadata:
  name: full
  namespace: default
  labels: {team: ads, empty: ""}
  annotations: {note: "a \"quoted\"\nline, é \0 <b>"}
  ownerReferences:
    - {apiVersion: batch/v1, kind: Job, name: sweep, uid: "1", controller: true}
    - {apiVersion: v1, kind: Pod, name: driver, uid: "2", blockOwnerDeletion: true}
spec:
  schedulerName: muster
  nodeName: full
  priorityClassName: low
  runtimeClassName: heavy
  activeDeadlineSeconds: 2000000000
  hostNetwork: true
  os: {name: linux}
  imagePullSecrets: [{name: registry}]
  securityContext: {supplementalGroupsPolicy: Strict}
  nodeSelector: {pool: batch}
  resources: {requests: {cpu: "3"}, limits: {cpu: "4"}}
  resourceClaims: [{name: own, resourceClaimTemplateName: gpu}, {name: shared, resourceClaimName: link}]
  initContainers: [{name: sidecar, image: pause, restartPolicy: Always}]
  containers:
    - name: main
      image: pause
      resources: {requests: {cpu: 1500m}, limits: {cpu: "2", example.com/gpu: "1"}}
      ports: [{name: ui, containerPort: 4040, hostPort: 4040, protocol: UDP, hostIP: 127.0.0.1}]
      restartPolicy: Never
      restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
    - {name: helper, image: pause}
  tolerations: [{key: spot, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 9}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: zone, operator: In, values: [a, "", b]}]
            matchFields: [{key: metadata.name, operator: NotIn, values: [other]}]
          - {}
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 7, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {labelSelector: {matchLabels: {role: cache}}, namespaces: [one], namespaceSelector: {}, topologyKey: zone}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 3
          podAffinityTerm: {labelSelector: {matchExpressions: [{key: noisy, operator: Exists}]}, topologyKey: rack}
  topologySpreadConstraints:
    - maxSkew: 2
      minDomains: 3
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {}
      matchLabelKeys: [team]
      nodeAffinityPolicy: Ignore
      nodeTaintsPolicy: Honor
  volumes:
    - {name: claimed, persistentVolumeClaim: {claimName: data}}
    - name: own
      ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
    - {name: ebs, awsElasticBlockStore: {volumeID: ebs-1, readOnly: true}}
    - {name: gce, gcePersistentDisk: {pdName: gce-1, readOnly: true}}
    - {name: azure, azureDisk: {diskName: disk, diskURI: "https://azure.invalid/1", readOnly: true}}
    - {name: cinder, cinder: {volumeID: cinder-1, readOnly: true}}
    - {name: portworx, portworxVolume: {volumeID: portworx-1, readOnly: true}}
    - {name: iscsi, iscsi: {targetPortal: portal, iqn: "iqn.2001-04.com.example:disk", lun: 1, readOnly: true}}
    - {name: ceph, rbd: {monitors: [one, two], pool: fast, image: blocks, readOnly: true}}
status:
  phase: Running
  reason: Testing
  podIP: 192.0.2.1
  startTime: "2026-01-02T03:04:05Z"
  conditions:
    - {type: DisruptionTarget, status: "True", reason: Evicted, message: drained, lastTransitionTime: "1969-12-31T00:00:00Z"}
    - {type: Ready, status: "False"}
  resourceClaimStatuses: [{name: own, resourceClaimName: made}]
  extendedResourceClaimStatus:
    resourceClaimName: extended
    requestMappings: [{containerName: main, resourceName: example.com/gpu, requestName: gpu}]
  initContainerStatuses: [{name: sidecar, state: {running: {}}}]
  containerStatuses:
    - name: main
      state: {waiting: {reason: CrashLoopBackOff}}
      lastState: {terminated: {exitCode: -1, reason: OOMKilled, finishedAt: "2026-01-02T03:05:00Z"}}
      allocatedResources: {cpu: "1"}
      resources: {requests: {cpu: 500m}}
