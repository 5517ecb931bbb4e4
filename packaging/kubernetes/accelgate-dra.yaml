# The driver, its rights and the device classes. Each node needs the accelgate package, and the image that `make dra-image` builds.
apiVersion: v1
kind: Namespace
metadata:
  name: accelgate
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: accelgate-dra
  namespace: accelgate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: accelgate-dra
rules:
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  # A node owns its slices, so that they go when it does.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: accelgate-dra
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: accelgate-dra
subjects:
  - kind: ServiceAccount
    name: accelgate-dra
    namespace: accelgate
---
# RBAC cannot say "only its own node's slices", so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: accelgate-dra
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        resources: [resourceslices]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: from-the-driver
      expression: request.userInfo.username == "system:serviceaccount:accelgate:accelgate-dra"
  variables:
    - name: slice
      expression: 'request.operation == "DELETE" ? oldObject : object'
    - name: node
      expression: request.userInfo.?extra["authentication.kubernetes.io/node-name"][0].orValue("")
  validations:
    - expression: variables.node != "" && variables.slice.spec.driver == "accelgate" && variables.slice.spec.?nodeName.orValue("") == variables.node
      message: accelgate-dra may change only its own slices, of the node on which it runs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: accelgate-dra
spec:
  policyName: accelgate-dra
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: accelgate-dra
  namespace: accelgate
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: accelgate-dra
  template:
    metadata:
      labels:
        app.kubernetes.io/name: accelgate-dra
    spec:
      serviceAccountName: accelgate-dra
      priorityClassName: system-node-critical
      # A lease names processes and cgroups of the node, so the driver has to see them.
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: driver
          image: localhost/accelgate-dra:latest
          imagePullPolicy: IfNotPresent
          args: [--enter-host, --node-name, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            privileged: true
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.accelgate
spec:
  selectors:
    - cel:
        expression: device.driver == "accelgate" && device.attributes["accelgate"].kind == "gpu"
  # With the feature gate DRAExtendedResource, this class also serves pods whose limits name that resource.
  extendedResourceName: nvidia.com/gpu
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: fpga.accelgate
spec:
  selectors:
    - cel:
        expression: device.driver == "accelgate" && device.attributes["accelgate"].kind == "fpga"
