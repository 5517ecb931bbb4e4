package docker

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"accelgate/config"
	"accelgate/executor/internal/account"
	"accelgate/executor/internal/binds"
)

// runCommand is a "run" command file with the policy that applies to it. Its methods read nothing from the machine.
type runCommand struct {
	command
	policy    config.ExecutorDocker
	user      account.User
	container string
}

// options checks the command, and returns the options of docker run that follow from it alone.
// Each is one word, --name=value, so that no value can be read as another option.
func (r runCommand) options() ([]string, error) {
	if err := checkPattern("image", r.command["image"], imagePattern); err != nil {
		return nil, err
	}
	if err := r.checkDevices(); err != nil {
		return nil, err
	}
	options := []string{"--name=" + r.container}
	for _, part := range []func() ([]string, error){
		r.identity, r.capabilities, r.network, r.pidNamespace, r.cgroupParent,
		r.runtime, r.volumeDriver, r.tmpfs,
		func() ([]string, error) { return optional(r.command, "hostname", wordPattern) },
		func() ([]string, error) { return optional(r.command, "workdir", `/.*`) },
	} {
		more, err := part()
		if err != nil {
			return nil, err
		}
		options = append(options, more...)
	}
	return options, nil
}

func (r runCommand) registries() (entries []string, key string) {
	if r.on("privileged") && len(r.policy.PrivilegedRegistries) > 0 {
		return r.policy.PrivilegedRegistries,
			"docker.privileged-containers.registries (TOML: executor.docker.privileged_registries)"
	}
	return r.policy.TrustedRegistries, "docker.trusted.registries (TOML: executor.docker.trusted_registries)"
}

// needTrust is nil for an image from a trusted registry, and otherwise says what the image is denied.
func (r runCommand) needTrust(what string) error {
	entries, key := r.registries()
	if fromRegistry(r.command["image"], entries) {
		return nil
	}
	return fmt.Errorf("image %q is not trusted, so it gets no %s; add its registry to %s", r.command["image"], what, key)
}

func (r runCommand) identity() ([]string, error) {
	if r.on("service-mode") && !r.policy.ServiceMode {
		return nil, disabled("service mode", "service-mode")
	}
	if r.on("privileged") {
		return []string{"--privileged"}, r.checkPrivileged()
	}
	var options []string
	if r.policy.NoNewPrivileges {
		options = append(options, "--security-opt=no-new-privileges")
	}
	if r.on("service-mode") {
		return options, nil // the image chooses its user
	}
	// Always numbers: docker would look a name up in the image, which may give it uid 0.
	uid, gid := strconv.Itoa(r.user.UID), strconv.Itoa(r.user.GID)
	if user := r.command["user"]; user != r.user.Name && user != uid {
		askedUID, askedGID, _ := strings.Cut(user, ":")
		if askedUID != uid || !r.inGroup(askedGID) {
			return nil, fmt.Errorf("user %.80q is not the run-as user %s (%s:%s)", user, r.user.Name, uid, gid)
		}
		gid = askedGID
	}
	options = append(options, "--user="+uid+":"+gid)
	for _, group := range r.list("group-add") {
		if !r.inGroup(group) {
			return nil, fmt.Errorf("group-add %.80q is not the number of a group of the run-as user %s", group, r.user.Name)
		}
		options = append(options, "--group-add="+group)
	}
	return options, nil
}

func (r runCommand) inGroup(gid string) bool {
	return gid == strconv.Itoa(r.user.GID) ||
		slices.ContainsFunc(r.user.Groups, func(group int) bool { return gid == strconv.Itoa(group) })
}

func (r runCommand) checkPrivileged() error {
	switch {
	case !r.policy.PrivilegedContainers:
		return disabled("a privileged container", "privileged-containers")
	case !r.on("use-entry-point"):
		return errors.New("a privileged container has to run its image's entry point; " +
			"set YARN_CONTAINER_RUNTIME_DOCKER_RUN_OVERRIDE_DISABLE=true")
	}
	return r.needTrust("privileges")
}

func (r runCommand) capabilities() ([]string, error) {
	options := []string{"--cap-drop=ALL"}
	if trusted := r.needTrust("capabilities") == nil; !trusted {
		return options, nil
	}
	plain := func(name string) string { return strings.TrimPrefix(strings.ToUpper(name), "CAP_") }
	for _, name := range r.list("cap-add") {
		if !slices.ContainsFunc(r.policy.AllowedCapabilities, func(entry string) bool { return plain(entry) == plain(name) }) {
			return nil, notListed("capability", name, "capabilities")
		}
		options = append(options, "--cap-add="+plain(name))
	}
	return options, nil
}

func (r runCommand) network() ([]string, error) {
	network := cmp.Or(r.command["net"], "bridge") // Docker's default
	if !slices.Contains(r.policy.AllowedNetworks, network) {
		return nil, notListed("network", network, "networks")
	}
	return []string{"--net=" + network}, nil
}

// ports publishes the listed ports or, when none is listed, all that the image exposes.
func (r runCommand) ports() ([]string, error) {
	if len(r.list("ports-mapping")) == 0 {
		return []string{"--publish-all"}, nil
	}
	return r.each("ports-mapping", portPattern, "--publish=")
}

func (r runCommand) tmpfs() ([]string, error) { return r.each("tmpfs", tmpfsPattern, "--tmpfs=") }

func (r runCommand) each(key, pattern, option string) ([]string, error) {
	var options []string
	for _, value := range r.list(key) {
		if err := checkPattern(key, value, pattern); err != nil {
			return nil, err
		}
		options = append(options, option+value)
	}
	return options, nil
}

func (r runCommand) pidNamespace() ([]string, error) {
	if r.command["pid"] == "host" && !r.policy.HostPIDNamespace {
		return nil, disabled("the host's pid namespace", "host-pid-namespace")
	}
	return optional(r.command, "pid", "host")
}

func (r runCommand) cgroupParent() ([]string, error) {
	parent := r.command["cgroup-parent"]
	if parent != "" && (path.Base(parent) != r.container || slices.Contains(strings.Split(parent, "/"), "..")) {
		return nil, fmt.Errorf("cgroup-parent %.200q is not the container's own cgroup, /HIERARCHY/%s", parent, r.container)
	}
	return optional(r.command, "cgroup-parent", `/.*`)
}

// runtime leaves out the nvidia runtime that the GPU plugin appends, since the GPUs are passed as --device options.
func (r runCommand) runtime() ([]string, error) {
	var options []string
	for _, runtime := range r.list("runtime") {
		if !slices.Contains(r.policy.AllowedRuntimes, runtime) {
			return nil, notListed("runtime", runtime, "runtimes")
		}
		if err := r.needTrust("choice of runtime"); err != nil {
			return nil, err
		}
		if runtime != gpuRuntime {
			options = []string{"--runtime=" + runtime}
		}
	}
	return options, nil
}

// checkDevices checks the devices that a plugin of the NodeManager names; a job cannot add to them.
func (r runCommand) checkDevices() error {
	for _, device := range r.list("devices") {
		source, _, _ := strings.Cut(device, ":")
		if source != path.Clean(source) || !binds.Listed(r.policy.AllowedDevices, source) {
			return notListed("device", source, "devices")
		}
		if err := cmp.Or(r.needTrust("devices"), checkPattern("device", device, devicePattern)); err != nil {
			return err
		}
	}
	return nil
}

func (r runCommand) volumeDriver() ([]string, error) {
	driver := r.command["volume-driver"]
	if driver != "" && !slices.Contains(r.policy.AllowedVolumeDrivers, driver) {
		return nil, notListed("volume driver", driver, "volume-drivers")
	}
	return optional(r.command, "volume-driver", ".+")
}
