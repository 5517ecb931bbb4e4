package containers

import (
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/internal/testrig"
)

func TestWhereARequestIsRead(t *testing.T) {
	const deviceMounts = "/var/run/nvidia-container-devices/"
	cases := []struct {
		name, policy string
		env          string // variables, separated by spaces
		annotation   string
		mount        string
		privileged   bool
		want         []int
	}{
		{name: "vendor's variable", env: "NVIDIA_VISIBLE_DEVICES=0,2", want: []int{0, 2}},
		{name: "all in any case", env: "NVIDIA_VISIBLE_DEVICES=ALL", want: []int{0, 1, 2}},
		{name: "uuid", env: "NVIDIA_VISIBLE_DEVICES=GPU-5ad1e000-0000-4000-8000-000000000001", want: []int{1}},
		{name: "pci address", env: "ACCELGATE_DEVICES=gpu=0000:12:00.0", want: []int{2}},
		{name: "ours before the vendor's", env: "ACCELGATE_DEVICES=gpu=1 NVIDIA_VISIBLE_DEVICES=all", want: []int{1}},
		{name: "our none before the vendor's", env: "ACCELGATE_DEVICES=none NVIDIA_VISIBLE_DEVICES=all"},
		{name: "annotation before variables", annotation: "gpu=2", env: "ACCELGATE_DEVICES=gpu=1", want: []int{2}},
		{name: "the last of two", env: "ACCELGATE_DEVICES=gpu=0 ACCELGATE_DEVICES=gpu=1", want: []int{1}},
		// nvidia-docker#1506
		{name: "void after the image's all", env: "NVIDIA_VISIBLE_DEVICES=all NVIDIA_VISIBLE_DEVICES=void"},
		{name: "empty after the image's all", env: "NVIDIA_VISIBLE_DEVICES=all NVIDIA_VISIBLE_DEVICES="},
		{name: "variables turned off", policy: "accept_env = false", env: "NVIDIA_VISIBLE_DEVICES=all ACCELGATE_DEVICES=gpu=0"},
		{name: "annotation with variables off", policy: "accept_env = false", annotation: "gpu=1", want: []int{1}},
		{name: "annotation turned off", policy: "accept_annotation = false", annotation: "gpu=all",
			env: "ACCELGATE_DEVICES=gpu=1", want: []int{1}},
		{name: "privileged with variables off", policy: "accept_env = false", env: "NVIDIA_VISIBLE_DEVICES=1",
			privileged: true, want: []int{1}},
		{name: "mounts are off at first", mount: "1"},
		{name: "mounts", policy: "accept_env = false\naccept_mounts = true", env: "NVIDIA_VISIBLE_DEVICES=all", mount: "1",
			want: []int{1}},
		{name: "all passes over the forbidden", policy: `allowed = "gpu=0,2"`, env: "NVIDIA_VISIBLE_DEVICES=all", want: []int{0, 2}},
		{name: "the image claims a grant", env: "ACCELGATE_GRANTED=gpu=0 ACCELGATE_DEVICES=gpu=1", want: []int{1}},
		// CVE-2025-23266
		{name: "the image names a config", env: "ACCELGATE_CONFIG=/nowhere LD_PRELOAD=/nowhere.so ACCELGATE_DEVICES=gpu=1",
			want: []int{1}},
	}
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, rootfs := newNVIDIAHost(t, 3), testrig.Busybox(t)
		for _, c := range cases {
			if tables := "[policy]\n" + c.policy; tables != host.Tables {
				host.Tables = tables
				host.Save(t)
			}
			t.Run(c.name, func(t *testing.T) {
				host.EachIntegration(t, func(t *testing.T, way testrig.Integration) {
					bundle := way.Bundle(t, rootfs, "", host.probe()...)
					bundle.Setenv(strings.Fields(c.env)...)
					if c.annotation != "" {
						bundle.Spec.Annotations = map[string]string{"accelgate.devices": c.annotation}
					}
					if c.mount != "" {
						bundle.Spec.Mounts = append(bundle.Spec.Mounts,
							specs.Mount{Source: "/dev/null", Destination: deviceMounts + c.mount, Type: "bind",
								Options: []string{"rbind"}})
					}
					if capabilities := bundle.Spec.Process.Capabilities; c.privileged {
						capabilities.Bounding = append(capabilities.Bounding, "CAP_SYS_ADMIN")
					}
					host.checkProbe(t, way.Run(t, bundle).Must(t), c.want...)
				})
			})
		}
	})
}
