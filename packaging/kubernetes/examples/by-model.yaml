# A pod with an A100 that has at least 40 GB.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: by-model
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.accelgate
            selectors:
              - cel:
                  expression: >-
                    device.attributes["accelgate"].model.contains("A100") &&
                    device.capacity["accelgate"].memory.compareTo(quantity("40G")) >= 0
---
apiVersion: v1
kind: Pod
metadata:
  name: by-model
spec:
  restartPolicy: Never
  resourceClaims:
    - name: devices
      resourceClaimTemplateName: by-model
  containers:
    - name: main
      image: ubuntu
      command: [nvidia-smi, -L]
      resources:
        claims:
          - name: devices
