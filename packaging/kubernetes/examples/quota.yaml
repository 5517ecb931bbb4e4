# The claims of a namespace may ask for two GPUs in all.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: gpus
spec:
  hard:
    gpu.accelgate.deviceclass.resource.k8s.io/devices: "2"
