package runc

import (
	"slices"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/executor/internal/account"
)

const requestFile = `{"version": "0.1", "runAsUser": "alice", "containerId": "container_1_1_1_1",
	"layers": [{"mediaType": "application/vnd.squashfs", "path": "/cache/base.sqsh"}],
	"ociRuntimeConfig": {
		"root": {"path": "/"}, "hooks": {"prestart": [{"path": "/bin/sh"}]}, "annotations": {"accelgate.devices": "gpu=all"},
		"mounts": [{"destination": "/tmp", "type": "bind", "source": "/work/tmp", "options": ["rw", "rbind", "rprivate"]}],
		"process": {"cwd": "/work", "args": ["bash"], "user": {"uid": 0}, "capabilities": {"bounding": ["CAP_SYS_ADMIN"]}},
		"linux": {"cgroupsPath": "/yarn/runc-container_1_1_1_1", "resources": {"cpu": {"shares": 2}}}}}`

func checked(text string) (request, error) {
	r, err := parseRequest([]byte(text))
	if err != nil {
		return r, err
	}
	return r, r.check()
}

func TestRefusedRequests(t *testing.T) {
	if _, err := checked(requestFile); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ old, bad, phrase string }{
		{"vnd.squashfs", "x-tar", "convert the image"},
		{`"layers"`, `"other"`, "0 layers"},
		{`"type": "bind"`, `"type": "proc"`, "type bind"},
		{`"rprivate"`, `"rshared"`, "use only"},
		{`"/tmp"`, `"/run/nvidia-container-devices/0"`, "ask for a device"},
		{`"/work"`, `"work"`, "absolute cwd"},
		{"/yarn/", "/yarn/../", "own cgroup"},
		{`"cpu"`, `"devices": [{"allow": true}], "cpu"`, "linux may hold only"},
		{`"resources"`, `"seccomp": {"listenerPath": "/socket"}, "resources"`, "listenerPath"},
	} {
		if _, err := checked(strings.Replace(requestFile, c.old, c.bad, 1)); err == nil || !strings.Contains(err.Error(), c.phrase) {
			t.Errorf("%s: got %v, want %q", c.bad, err, c.phrase)
		}
	}
}

// Whatever the file says, the container is the user's, with no right and no device.
func FuzzRequest(f *testing.F) {
	f.Add(requestFile)
	f.Add(strings.Replace(requestFile, `"rbind"`, `"ro", "noexec"`, 1))
	f.Fuzz(func(t *testing.T, text string) {
		r, err := checked(text)
		if err != nil {
			return
		}
		var mounts []specs.Mount
		for _, m := range r.Config.Mounts {
			mount := m.oci("/pinned", m.writable())
			if mount.Type != "bind" || slices.Contains(mount.Options, "ro") == m.writable() || !slices.Contains(mount.Options, "nosuid") {
				t.Errorf("%+v became %+v", m, mount)
			}
			mounts = append(mounts, mount)
		}
		spec := buildSpec(r, account.Identity{UID: 1000, GID: 1000}, mounts)
		process, rules := spec.Process, spec.Linux.Resources.Devices
		if process.User.UID != 1000 || len(process.Capabilities.Bounding) > 0 || !process.NoNewPrivileges ||
			spec.Root.Path != rootfsName || spec.Hooks != nil || spec.Annotations != nil ||
			len(spec.Linux.Devices) > 0 || len(rules) != 1 || rules[0].Allow {
			t.Errorf("%q gave %+v", text, spec)
		}
	})
}
