# A pod with any two GPUs.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.accelgate
            count: 2
---
apiVersion: v1
kind: Pod
metadata:
  name: two-gpus
spec:
  restartPolicy: Never
  resourceClaims:
    - name: devices
      resourceClaimTemplateName: two-gpus
  containers:
    - name: main
      image: ubuntu
      command: [nvidia-smi, -L]
      resources:
        claims:
          - name: devices
