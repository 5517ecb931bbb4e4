package install

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

// becomeUser has a new account, with a home and a session's directory, type the commands from here on.
func (r *reader) becomeUser(t *testing.T) (session string) {
	const id = 61000
	// Not under /run, where rootlesskit shows each entry as a link, which runc refuses for a root.
	home, session := "/var/lib/reader", fmt.Sprint("/run/user/", id)
	testrig.Run(t, "groupadd", "--gid", fmt.Sprint(id), "reader").Must(t)
	testrig.Run(t, "useradd", "--no-log-init", "--uid", fmt.Sprint(id), "--gid", "reader", "--home-dir", home, "reader").Must(t)
	for _, file := range []string{"/etc/subuid", "/etc/subgid"} {
		testrig.WriteFile(t, file, "reader:200000:65536\n", 0o644)
	}
	for _, dir := range []string{home, session} {
		testrig.Check(t, os.MkdirAll(dir, 0o755))
		testrig.Check(t, os.Chown(dir, id, id))
	}
	r.user, r.env = &syscall.Credential{Uid: id, Gid: id}, []string{"HOME=" + home, "XDG_RUNTIME_DIR=" + session}
	return session
}

func (r *reader) startRootlessPodman(t *testing.T) {
	r.becomeUser(t)
	r.startPodman(t)
	t.Cleanup(func() { r.shell(t, "podman system migrate") }) // ends the process that holds the user namespace
}

// startRootlessDocker does what dockerd-rootless.sh does, but for the network.
func (r *reader) startRootlessDocker(t *testing.T) {
	session := r.becomeUser(t)
	r.env = append(r.env, "DOCKER_HOST=unix://"+session+"/docker.sock")
	r.shell(t, "accelgate setup docker")
	dockerd := testrig.Start(t, r.command("exec rootlesskit --copy-up=/etc --copy-up=/run --propagation=rslave "+
		"dockerd --storage-driver vfs --bridge none --iptables=false --ip-forward=false --ip-masq=false --shutdown-timeout 1"))
	t.Cleanup(func() { dockerd.Stop(syscall.SIGTERM) })
	testrig.Eventually(t, "dockerd", func() bool { return dockerd.Ended() || r.try(t, "docker version").Code == 0 })
	if dockerd.Ended() {
		t.Fatal(dockerd.Wait())
	}
	r.shell(t, "docker import "+r.archive+" ubuntu")
}

// checkRootless holds a user's engine to what the manual says of it.
func (r *reader) checkRootless(t *testing.T, run string) {
	ask := func(request string) testrig.Result {
		return r.try(t, run+" --runtime accelgate -e ACCELGATE_DEVICES="+request+" ubuntu nvidia-smi")
	}
	onlyGPU1 := map[string]string{"/dev/gpu0": "absent", "/dev/gpu1": "open", "/dev/gpu2": "absent"}

	// The user cannot write root's cache, so first there is none.
	testrig.CheckVerdicts(t, ask("gpu=1").Must(t), onlyGPU1)
	ask("gpu:1").MustFail(t, "rootless")
	ask("gpu=7").MustFail(t, "gpu=7")

	// One configuration serves root too.
	bundle := testrig.NewBundle(t, testrig.Busybox(t), r.host.Probe()...)
	bundle.Setenv("ACCELGATE_DEVICES=gpu=2")
	r.host.CheckProbe(t, testrig.Wrapper(t).Run(t, bundle).Must(t), "gpu2")
	testrig.CheckVerdicts(t, ask("gpu=1").Must(t), onlyGPU1)
	r.host.CheckNoLeases(t)

	// The host's file permissions are the barrier.
	testrig.Check(t, os.Chmod(r.host.Devices[1].Path, 0o600))
	if result := ask("gpu=1"); !strings.Contains(result.Stdout+result.Stderr, "permission denied") {
		t.Errorf("a node that is root's alone is not refused: %s", result)
	}
}

func TestRootlessPodman(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		r := newReader(t, installPrograms)
		r.startRootlessPodman(t)
		r.shell(t, "accelgate setup podman")
		r.checkRootless(t, "podman run --rm")

		// A rootless runtime looks for a CDI node on the host under its path in the container.
		testrig.WriteFile(t, r.host.Config, regexp.MustCompile(`:/dev/gpu\d`).ReplaceAllString(testrig.ReadFile(t, r.host.Config), ""), 0o644)
		r.host.Accelgate(t, "cdi", "generate").Must(t)
		other, asked := r.host.Devices[0].Path, r.host.Devices[2].Path
		output := r.shell(t, "podman run --rm --device accelgate/gpu=2 ubuntu probe "+other+" "+asked)
		testrig.CheckVerdicts(t, output, map[string]string{other: "absent", asked: "open"})
	})
}

func TestRootlessDocker(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		r := newReader(t, installPrograms)
		r.startRootlessDocker(t)
		r.checkRootless(t, "docker run --rm --network none")
	})
}
