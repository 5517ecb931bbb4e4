package hook

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/hook/internal/workload"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/plan/driverfiles"
)

// nvidiaCLI is the program that `ctr run --gpus` has the runtime call, up to containerd 2.1.
const nvidiaCLI = "nvidia-container-cli"

// configure serves `nvidia-container-cli configure --device=0,1 --compute --utility --pid=PID ROOT`. containerd
// has read the container's state itself, so the bundle is known only as the working directory of hooks.
func configure(args []string) error {
	if !slices.Contains(args, "configure") {
		return errors.New("this is accelgate-hook, which serves only the configure command of ctr run --gpus; use accelgate list to see the GPUs")
	}
	var list, capabilities []string
	pid := 0
	for _, arg := range args {
		switch name, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "="); {
		case name == "device":
			list = append(list, value)
		case name == "pid":
			pid, _ = strconv.Atoi(value) // openContainer refuses 0
		case slices.Contains(devices.Capabilities(), name):
			capabilities = append(capabilities, name)
		}
	}
	request, err := devices.ParseVendorRequest(strings.Join(list, ","), "nvidia", devices.GPU)
	bundle, dirErr := os.Getwd()
	if err = cmp.Or(err, dirErr); err != nil {
		return err
	}
	spec, err := ocispec.Read(bundle)
	if err != nil {
		return fmt.Errorf("%w; this must run as a hook, in the container's bundle", err)
	} else if spec.Applied() {
		return errors.New("accelgate-runtime has already given this container devices; ask either with --gpus or with a request, not both")
	}
	cfg, err := config.LoadTrusted("")
	if err != nil {
		return err
	}
	if len(capabilities) > 0 {
		spec.Process.Env = append(spec.Process.Env, driverfiles.CapabilitiesVariable+"="+strings.Join(capabilities, ","))
	}
	live, err := openContainer(workload.Container{ID: filepath.Base(bundle), Bundle: bundle, Spec: spec}, pid)
	if err != nil {
		return err
	}
	defer live.close()
	return live.grant(cfg, ocispec.ContainerRequest{Request: request, Token: spec.Token()})
}
