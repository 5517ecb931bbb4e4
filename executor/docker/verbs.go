package docker

import (
	"errors"
	"fmt"
	"slices"

	"accelgate/config"
	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
)

// verbArguments turns a command that starts no container into docker's arguments.
func verbArguments(c command, policy config.ExecutorDocker) ([]string, error) {
	name, image := c["name"], c["image"]
	switch verb := c["docker-command"]; verb {
	case "inspect":
		return []string{verb, "--type=container", "--format=" + c["format"], name},
			errors.Join(checkName(name), checkInspectFormat(c["format"]))
	case "rm":
		// The NodeManager removes a killed container without waiting for its end.
		return []string{verb, "--force", "--volumes", name}, checkName(name)
	case "kill":
		flag, err := optional(c, "signal", signalPattern)
		return slices.Concat([]string{verb}, flag, []string{name}), errors.Join(checkName(name), err)
	case "stop":
		args := []string{verb}
		if c["time"] != "" {
			if err := checkPattern("time", c["time"], secondsPattern); err != nil {
				return nil, err
			}
			args = append(args, "-t", c["time"]) // the long name differs between releases
		}
		return append(args, name), checkName(name)
	case "pull":
		return []string{verb, image}, checkPattern("image", image, imagePattern)
	case "images":
		args := []string{verb, "--format={{json .}}", "--filter=dangling=false"}
		if image == "" {
			return args, nil
		}
		return append(args, image), checkPattern("image", image, imagePattern)
	case "volume":
		return volumeArguments(c, policy)
	case "run", "start", "exec":
		return nil, fmt.Errorf("--run-docker does not take %q, since it is not told the user; use a launch or --exec-container", verb)
	case "load":
		return nil, errors.New("--run-docker does not take \"load\": an archive could give any image a trusted name; pull the image")
	default:
		return nil, fmt.Errorf("docker-command %.80q is unknown", verb)
	}
}

func volumeArguments(c command, policy config.ExecutorDocker) ([]string, error) {
	switch sub := c["sub-command"]; sub {
	case "ls":
		if c["format"] == "" {
			return []string{"volume", sub}, nil
		}
		format := c["format"]
		return []string{"volume", sub, "--format=" + format}, checkPattern("format", format, `(\{\{\.(Name|Driver)\}\}|[ ,:])+`)
	case "create":
		if !slices.Contains(policy.AllowedVolumeDrivers, c["driver"]) {
			return nil, notListed("volume driver", c["driver"], "volume-drivers")
		}
		return []string{"volume", sub, "--driver=" + c["driver"], c["volume"]}, checkPattern("volume", c["volume"], wordPattern)
	default:
		return nil, fmt.Errorf("sub-command %.80q of volume is not allowed; use create or ls", sub)
	}
}

// checkInspectFormat hides the rest of a container's description from the caller, above all its environment.
func checkInspectFormat(format string) error {
	formats := []string{
		"{{.State.Status}}",
		"{{.State.Status}},{{.Config.StopSignal}}",
		"{{json .NetworkSettings.Ports}}",
		"{{range(.NetworkSettings.Networks)}}{{.IPAddress}},{{end}}{{.Config.Hostname}}",
	}
	if !slices.Contains(formats, format) {
		return fmt.Errorf("inspect format %.200q is not allowed; use one of %q", format, formats)
	}
	return nil
}

// checkName restricts the caller to YARN's own containers.
func checkName(name string) error {
	if err := job.CheckContainerID(name); err != nil {
		return exit.Docker.Errorf("the container's name: %w", err)
	}
	return nil
}

// optional is --KEY=VALUE, or nothing when the command lacks the key.
func optional(c command, key, pattern string) ([]string, error) {
	if c[key] == "" {
		return nil, nil
	}
	return []string{"--" + key + "=" + c[key]}, checkPattern(key, c[key], pattern)
}
