package assign

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"accelgate/internal/apply/ocispec"
	"accelgate/internal/sys/environ"
)

// Environment is the container's variables with the plan's, each name once. Those by which a job or its
// image could ask a runtime for devices are set to ask for none: the container has its devices already.
func Environment(own, planned []string) []string {
	return environ.Set(own, slices.Concat(planned, ocispec.AskingNothing())...)
}

// CheckMountTarget refuses a mount that a runtime would read as a request for a device.
func CheckMountTarget(target string) error {
	// /var/run is usually a link to /run.
	if strings.HasPrefix("/var"+strings.TrimPrefix(path.Clean(target), "/var")+"/", ocispec.RequestDirectory+"/") {
		return fmt.Errorf("mount target %.200q would ask for a device; ask YARN for it instead", target)
	}
	return nil
}
