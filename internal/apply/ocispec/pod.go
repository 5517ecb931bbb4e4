package ocispec

// Pod is what containerd or CRI-O says of a Kubernetes container. It is empty for any other container.
type Pod struct {
	UID, Namespace, Name string
	// Sandbox is the id of the pod's pause container.
	Sandbox   string
	Container string
	// IsPause is set for the pause container itself.
	IsPause bool
	// FirstStart is set if the container is known not to be a restart.
	FirstStart bool
}

// Pod reads the annotations of either engine.
func (s *Spec) Pod() Pod {
	either := func(containerd, crio string) string {
		// CRI-O passes on all of a pod's own annotations, which may imitate containerd's.
		if s.Annotations["io.kubernetes.cri-o.ContainerType"] != "" {
			return s.Annotations["io.kubernetes."+crio]
		}
		return s.Annotations["io.kubernetes.cri."+containerd]
	}
	return Pod{
		UID: either("sandbox-uid", "pod.uid"), Namespace: either("sandbox-namespace", "pod.namespace"), Name: either("sandbox-name", "pod.name"),
		Sandbox: either("sandbox-id", "cri-o.SandboxID"), Container: either("container-name", "container.name"),
		IsPause:    either("container-type", "cri-o.ContainerType") == "sandbox",
		FirstStart: s.Annotations[RestartCountAnnotation] == "0",
	}
}

// RestartCountAnnotation is the kubelet's. containerd passes it on only if its config says so.
const RestartCountAnnotation = "io.kubernetes.container.restartCount"
