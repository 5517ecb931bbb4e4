package status

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/tool"
	"accelgate/internal/text/printable"
)

const engineTimeout = 2 * time.Second

// Container is what an engine knows of a container, and a runtime is never told.
type Container struct{ Name, Owner string }

// engineOf names what started a holder. Each engine keeps its bundles in a directory of its own.
func engineOf(held *lease.Lease) string {
	switch {
	case held.Type != lease.Container:
		return string(held.Type)
	case strings.Contains(held.Key, "/overlay-containers/") || strings.Contains(held.Key, "/vfs-containers/"):
		return "podman"
	case strings.Contains(held.Key, "/io.containerd.runtime.v2.task/moby"):
		return "docker"
	case strings.Contains(held.Key, "/io.containerd.runtime.v2.task/"):
		return "containerd"
	}
	return "runtime"
}

// AskEngines asks Docker and podman about their containers among the leases, with the caller's own
// rights. The result is by id. An engine that does not answer adds nothing to it.
func AskEngines(ctx context.Context, leases []*lease.Lease) map[string]Container {
	known := map[string]Container{}
	for engine, owner := range map[string]string{
		"docker": `{{.Label "` + lease.OwnerKey + `"}}`,
		"podman": `{{index .Labels "` + lease.OwnerKey + `"}}`,
	} {
		if !slices.ContainsFunc(leases, func(l *lease.Lease) bool { return engineOf(l) == engine }) {
			continue
		}
		// A label may have line breaks, so each container starts with a character that no label can have.
		for line := range strings.SplitSeq(listContainers(ctx, engine, `{{printf "%c" 0}}{{.ID}} {{.Names}} `+owner), "\x00") {
			if fields := strings.SplitN(line, " ", 3); len(fields) == 3 && known[fields[0]] == (Container{}) {
				known[fields[0]] = Container{printable.Line(fields[1]), printable.Line(strings.TrimSpace(fields[2]))}
			}
		}
	}
	return known
}

func listContainers(ctx context.Context, engine, format string) string {
	program, err := tool.Find(engine)
	if err != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	command := exec.Command(program, "ps", "--no-trunc", "--format", format)
	command.Env = tool.Env()
	if address, set := os.LookupEnv("DOCKER_HOST"); set {
		command.Env = append(command.Env, "DOCKER_HOST="+address)
	}
	listed, _ := tool.Run(ctx, command)
	return string(listed)
}
