package ocispec

import "testing"

func TestUnderCRIOAPodCannotImitateContainerd(t *testing.T) {
	spec, err := Parse([]byte(`{"root": {"path": "r"}, "process": {}, "linux": {}, "annotations": {
		"io.kubernetes.cri-o.ContainerType": "container", "io.kubernetes.pod.namespace": "own", "io.kubernetes.container.name": "main",
		"io.kubernetes.cri.sandbox-namespace": "forged", "io.kubernetes.cri.container-name": "forged"}}`))
	if err != nil {
		t.Fatal(err)
	}
	if pod := spec.Pod(); pod.Namespace != "own" || pod.Container != "main" {
		t.Errorf("%+v", pod)
	}
}
