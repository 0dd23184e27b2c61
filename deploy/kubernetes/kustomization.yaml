apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [hub.yaml, worker.yaml]
# An image of your own, with kernflow on its PATH and, for workers, NVRTC.
images:
  - {name: kernflow, newName: kernflow, newTag: local}
