package yarncontainers

import (
	"os"
	"strings"
	"testing"

	"accelgate/config"
	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

// refusedUntil shows a job refused by the key's name, and returns its output once the key has the value.
func (n *node) refusedUntil(t *testing.T, key, value string, j *dockerJob) string {
	t.Helper()
	j.refused(t, key)
	n.set(t, "docker", key, value)
	return j.output(t)
}

func privilegedJob(t *testing.T, n *node) *dockerJob {
	return n.dockerJob(t, "", keys{"privileged": "True", "user": yarn.Tenant}).entryPoint("sh", "-c", "id -u; probe /host/gpu0")
}

// wantPrivileged asks dockerd what it was given. It also looks from inside, unless the
// host's own bounding set lacks a capability: then Docker starts no privileged container at all.
func wantPrivileged(t *testing.T, j *dockerJob) {
	t.Helper()
	binary := testrig.Dir(t) + "/docker"
	testrig.WriteFile(t, binary, "#!/bin/sh\ndocker="+testrig.Tool(t, "docker")+`
		[ $1 = start ] && $docker inspect --format '{{.HostConfig.Privileged}} user={{.Config.User}}' $3 >$0.seen
		exec $docker "$@"`, 0o755)
	j.set(t, "docker", "docker.binary", binary)
	result := j.run(t)
	if !exists(binary + ".seen") {
		t.Fatal(result)
	}
	wantText(t, testrig.ReadFile(t, binary+".seen"), "true user=")
	if j.docker.Run(t, "--privileged", image, "true").Code == 0 {
		result.Must(t)
		wantText(t, j.log("stdout.txt"), "0\n/host/gpu0: open")
	}
}

func joinDockerGroup(t *testing.T) {
	before := testrig.ReadFile(t, "/etc/group")
	testrig.WriteFile(t, "/etc/group", "docker:x:4020:"+yarn.Tenant+"\n"+before, 0o644)
	t.Cleanup(func() { testrig.WriteFile(t, "/etc/group", before, 0o644) })
}

func dockerPolicyCases() map[string]func(*testing.T, *node) {
	return map[string]func(*testing.T, *node){
		"module.enabled": func(t *testing.T, n *node) {
			n.set(t, "docker", "module.enabled", "false")
			j := n.dockerJob(t, "echo ran", nil)
			wantExit(t, j.run(t), exitOff, "feature.docker.enabled")
			wantExit(t, call(t, "--remove-docker-container", j.id), exitOff)
			n.SetExecutor(t, "", "feature.docker.enabled", "true")
			defer n.SetExecutor(t, "", "feature.docker.enabled", "")
			wantText(t, j.output(t), "ran")
		},
		"docker.binary": func(t *testing.T, n *node) {
			binary := testrig.Dir(t) + "/docker"
			testrig.WriteFile(t, binary, "#!/bin/sh\necho $1 >>$0.calls\nexec "+testrig.Tool(t, "docker")+` "$@"`, 0o775)
			n.set(t, "docker", "docker.binary", binary)
			j := n.dockerJob(t, "", nil)
			j.refused(t, "docker.binary", "writable by group or others")
			testrig.Check(t, os.Chmod(binary, 0o755))
			j.output(t)
			wantIn(t, testrig.ReadFile(t, binary+".calls"), "create\nstart\n")
		},
		"docker.inspect.max.retries": func(t *testing.T, n *node) {
			binary := testrig.Dir(t) + "/docker"
			testrig.WriteFile(t, binary, "#!/bin/sh\n[ $1 = inspect ] && rm $0.busy && exit 1\nexec "+testrig.Tool(t, "docker")+` "$@"`, 0o755)
			n.set(t, "docker", "docker.binary", binary)
			n.set(t, "docker", "docker.inspect.max.retries", "0")
			j := n.dockerJob(t, "echo ran", nil)
			testrig.WriteFile(t, binary+".busy", "", 0o644)
			j.refused(t, "docker.inspect.max.retries")
			n.set(t, "docker", "docker.inspect.max.retries", "1")
			testrig.WriteFile(t, binary+".busy", "", 0o644)
			wantText(t, j.output(t), "ran")
		},
		"docker.trusted.registries": func(t *testing.T, n *node) {
			n.set(t, "docker", "docker.allowed.capabilities", "CHOWN")
			n.set(t, "docker", "docker.trusted.registries", "trust,library")
			job := func() *dockerJob {
				return n.dockerJob(t, "", keys{"cap-add": "CHOWN"}).entryPoint("sh", "-c", "grep CapBnd /proc/self/status; probe /host/gpu0")
			}
			sandboxed := job()
			wantText(t, sandboxed.output(t), "CapBnd:\t0000000000000000\n/host/gpu0: absent")
			wantIn(t, sandboxed.log("accelgate.err"), "docker.trusted.registries")
			withDevice := job()
			withDevice.allocateFPGA(t, 0)
			withDevice.refused(t, "no devices", "docker.trusted.registries")
			n.set(t, "docker", "docker.trusted.registries", "trusted/")
			wantText(t, job().output(t), "CapBnd:\t0000000000000001\n/host/gpu0: refused")
		},
		"docker.allowed.capabilities": func(t *testing.T, n *node) {
			j := n.dockerJob(t, "grep CapBnd /proc/self/status", keys{"cap-add": "KILL,CHOWN"})
			wantIn(t, n.refusedUntil(t, "docker.allowed.capabilities", "cap_chown,KILL", j), "0000000000000021")
		},
		"docker.allowed.devices": func(t *testing.T, n *node) {
			node := n.host.NodeDir + "/gpu1"
			n.set(t, "docker", "docker.allowed.devices", n.host.NodeDir+"/gpu")
			j := n.dockerJob(t, n.probeScript(), keys{"devices": node + ":/dev/gpu1"})
			n.checkProbe(t, n.refusedUntil(t, "docker.allowed.devices", "regex:"+n.host.NodeDir+`/gpu\d`, j), "gpu1")
		},
		"docker.allowed.networks": func(t *testing.T, n *node) {
			n.dockerJob(t, "", keys{"net": ""}).refused(t, `network "bridge"`, "docker.allowed.networks")
			n.docker.Call(t, "network", "create", "--subnet", "192.0.2.0/24", "hostile").Must(t)
			j := n.dockerJob(t, "ip -o -4 address", keys{"net": "hostile"})
			wantIn(t, n.refusedUntil(t, "docker.allowed.networks", "hostile", j), "192.0.2.2")
			wantText(t, j.inspect(t, "{{.HostConfig.PublishAllPorts}}"), "true")
			j = n.dockerJob(t, "", keys{"net": "hostile", "ports-mapping": "127.0.0.1:8080:80,:81"})
			j.output(t)
			wantText(t, j.inspect(t, "{{.HostConfig.PortBindings}}"), "map[80/tcp:[{127.0.0.1 8080}] 81/tcp:[{ }]]")
		},
		"docker.allowed.ro-mounts": func(t *testing.T, n *node) {
			dir := testrig.Dir(t) + "/data"
			testrig.WriteFile(t, dir+"-secret/file", "read", 0o666)
			n.set(t, "docker", "docker.allowed.ro-mounts", n.host.NodeDir+","+dir)
			j := n.dockerJob(t, "cat /data/file; ! touch /data/file", keys{"mounts": dir + "-secret:/data:ro"})
			wantIn(t, n.refusedUntil(t, "docker.allowed.ro-mounts", n.host.NodeDir+","+dir+"-secret/", j), "read", "Read-only")
		},
		"docker.allowed.rw-mounts": func(t *testing.T, n *node) {
			file := testrig.Dir(t) + "/file"
			testrig.WriteFile(t, file, "", 0o666)
			n.set(t, "docker", "docker.allowed.ro-mounts", "/")
			n.refusedUntil(t, "docker.allowed.rw-mounts", "/", n.dockerJob(t, "echo written >/file", keys{"mounts": file + ":/file:rw"}))
			wantText(t, testrig.ReadFile(t, file), "written")
			n.dockerJob(t, "", keys{"mounts": "/etc/hadoop:/conf:rw"}).refused(t, "contains the policy file")
		},
		"docker.allowed.runtimes": func(t *testing.T, n *node) {
			j := n.dockerJob(t, "", keys{"runtime": "runc"})
			n.refusedUntil(t, "docker.allowed.runtimes", "runc", j)
			wantText(t, j.inspect(t, "{{.HostConfig.Runtime}}"), "runc")
		},
		"docker.allowed.volume-drivers": func(t *testing.T, n *node) {
			create := keys{"docker-command": "volume", "sub-command": "create", "volume": "driver_1", "driver": "local"}
			wantExit(t, n.runDocker(t, create), exitDocker, "docker.allowed.volume-drivers")
			n.set(t, "docker", "docker.allowed.ro-mounts", n.host.NodeDir+",regex:^driver_.*$")
			j := n.dockerJob(t, "ls -d /volume", keys{"volume-driver": "local", "mounts": "driver_2:/volume:ro"})
			wantText(t, n.refusedUntil(t, "docker.allowed.volume-drivers", "local", j), "/volume")
			n.runDocker(t, create).Must(t)
			wantIn(t, n.runDocker(t, keys{"docker-command": "volume", "sub-command": "ls", "format": "{{.Name}},{{.Driver}}"}).Must(t), "driver_1,local")
			n.dockerJob(t, "", keys{"mounts": "other:/volume:ro"}).refused(t, "docker.allowed.ro-mounts")
		},
		"docker.privileged-containers.enabled": func(t *testing.T, n *node) {
			j := privilegedJob(t, n)
			j.refused(t, "docker.privileged-containers.enabled")
			n.set(t, "docker", "docker.privileged-containers.enabled", "TRUE")
			j.refused(t, "group docker")
			joinDockerGroup(t)
			wantPrivileged(t, j)
			n.dockerJob(t, "", keys{"privileged": "true", "user": yarn.Tenant}).refused(t, "entry point")
		},
		"docker.privileged-containers.registries": func(t *testing.T, n *node) {
			joinDockerGroup(t)
			n.set(t, "docker", "docker.privileged-containers.enabled", "true")
			n.set(t, "docker", "docker.privileged-containers.registries", "other")
			j := privilegedJob(t, n)
			j.refused(t, "docker.privileged-containers.registries")
			n.set(t, "docker", "docker.privileged-containers.registries", "trusted")
			wantPrivileged(t, j)
		},
		"docker.host-pid-namespace.enabled": func(t *testing.T, n *node) {
			own, err := os.Readlink("/proc/self/ns/pid")
			testrig.Check(t, err)
			j := n.dockerJob(t, "readlink /proc/self/ns/pid", keys{"pid": "host"})
			wantText(t, n.refusedUntil(t, "docker.host-pid-namespace.enabled", "true", j), own)
		},
		"docker.no-new-privileges.enabled": func(t *testing.T, n *node) {
			const script = "grep NoNewPrivs /proc/self/status"
			wantText(t, n.dockerJob(t, script, nil).output(t), "NoNewPrivs:\t0")
			n.set(t, "docker", "docker.no-new-privileges.enabled", "true")
			wantText(t, n.dockerJob(t, script, nil).output(t), "NoNewPrivs:\t1")
		},
		"docker.service-mode.enabled": func(t *testing.T, n *node) {
			j := n.dockerJob(t, "", keys{"service-mode": "true"}).entryPoint("id", "-u")
			wantText(t, n.refusedUntil(t, "docker.service-mode.enabled", "true", j), "0")
		},
	}
}

func TestDockerPolicy(t *testing.T) { onDocker(t, dockerPolicyCases()) }

func TestEveryPolicyKeyHasACase(t *testing.T) {
	cases := map[string]map[string]func(*testing.T, *node){"docker": dockerPolicyCases(), "runc": runcPolicyCases()}
	var missing []string
	for _, key := range new(config.Executor).Keys() {
		if section, ours := cases[key.Section]; ours && section[key.Name] == nil {
			missing = append(missing, key.Name)
		}
	}
	wantText(t, strings.Join(missing, " "), "")
}
