# A pod with a GPU and an FPGA on one NUMA node.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: gpu-and-fpga
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.accelgate
        - name: fpga
          exactly:
            deviceClassName: fpga.accelgate
      constraints:
        - matchAttribute: accelgate/numaNode
---
apiVersion: v1
kind: Pod
metadata:
  name: gpu-and-fpga
spec:
  restartPolicy: Never
  resourceClaims:
    - name: devices
      resourceClaimTemplateName: gpu-and-fpga
  containers:
    - name: main
      image: ubuntu
      command: [nvidia-smi, -L]
      resources:
        claims:
          - name: devices
