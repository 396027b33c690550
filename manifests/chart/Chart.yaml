apiVersion: v2
name: muster
description: A Kubernetes scheduler for batch work, with gangs, hierarchical queues and bad-node exclusion
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy and matchConditions.
kubeVersion: ">=1.30.0-0"
