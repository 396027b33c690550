apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - block-service.yaml
# Point these at your own images.
images:
  - name: spark
    newName: spark
    newTag: 4.0.1
  - name: muster
    newName: muster
    newTag: 0.1.0
