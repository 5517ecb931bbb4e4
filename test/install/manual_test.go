package install

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/testrig"
	"accelgate/test/install/manual"
)

// reader types the manual's commands on a host with three GPUs and no systemd or registry.
type reader struct {
	host   *testrig.Host
	docker testrig.Docker
	// user types them, if it is not root.
	user *syscall.Credential
	env  []string
	// archive holds the image "ubuntu", whose nvidia-smi tries every GPU.
	archive string
}

func newReader(t *testing.T, install func(*testing.T)) *reader {
	install(t)
	r := &reader{host: testrig.NewHost(t, 3, 0), archive: testrig.Dir(t) + "/ubuntu.tar"}
	rootfs := testrig.Busybox(t)
	for _, root := range []string{rootfs + "/bin", "/usr/local/bin"} {
		testrig.CopyFile(t, testrig.Probe(t), root+"/probe")
		testrig.WriteFile(t, root+"/nvidia-smi", "#!/bin/sh\nexec probe /dev/gpu0 /dev/gpu1 /dev/gpu2\n", 0o755)
	}
	testrig.Run(t, "tar", "-C", rootfs, "-cf", r.archive, ".").Must(t)
	return r
}

// follow types each command, and holds each container to the GPUs that its command names.
func (r *reader) follow(t *testing.T, commands []string) {
	for _, line := range commands {
		if line == "sudo systemctl restart docker" {
			r.docker.Stop(syscall.SIGTERM)
			r.docker.Start(t)
			continue
		}
		if line == "sudo systemctl restart containerd" { // ctr does not depend on it
			continue
		}
		// The test is root already, and sudo would drop the fetched engines from PATH.
		output := r.shell(t, strings.TrimPrefix(line, "sudo "))
		if !strings.HasSuffix(line, "nvidia-smi -L") {
			continue
		}
		request := regexp.MustCompile(`(?:gpu|device|NVIDIA_VISIBLE_DEVICES)([=:])([0-9,]+) `).FindStringSubmatch(line)
		if request[1] == ":" {
			if got := fmt.Sprint(strings.Count(output, ": open")); got != request[2] {
				t.Errorf("%s\nopened:\n%s", line, output)
			}
			continue
		}
		want := map[string]string{"/dev/gpu0": "absent", "/dev/gpu1": "absent", "/dev/gpu2": "absent"}
		for index := range strings.SplitSeq(request[2], ",") {
			want["/dev/gpu"+index] = "open"
		}
		testrig.CheckVerdicts(t, output, want)
	}
}

func (r *reader) command(line string) *exec.Cmd {
	command := exec.Command("sh", "-c", line)
	command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Credential: r.user}
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "DOCKER_HOST=" + testrig.DockerHost}, r.env...)
	return command
}

func (r *reader) try(t *testing.T, line string) testrig.Result {
	t.Helper()
	return testrig.Finish(t, r.command(line))
}

func (r *reader) shell(t *testing.T, line string) string {
	t.Helper()
	return r.try(t, line).Must(t)
}

func (r *reader) startDocker(t *testing.T) {
	r.docker = testrig.StartDocker(t)
	r.docker.Call(t, "import", r.archive, "ubuntu").Must(t)
}

// alias makes a command take more flags after its verb: those that keep it within this test.
func alias(t *testing.T, name, verb, flags string) {
	dir := testrig.Dir(t)
	testrig.WriteFile(t, dir+"/"+name, fmt.Sprintf("#!/bin/sh\n[ \"$1\" = %s ] && shift && set -- %[1]s %s \"$@\"\nexec %s \"$@\"\n",
		verb, flags, testrig.Tool(t, name)), 0o755)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func (r *reader) startContainerd(t *testing.T) {
	r.startDocker(t)
	saved := testrig.Dir(t) + "/saved.tar"
	r.docker.Call(t, "save", "--output", saved, "ubuntu").Must(t)
	r.docker.Containerd.Ctr(t, "images", "import", "--snapshotter", "native", saved).Must(t)
	alias(t, "ctr", "run", "--snapshotter native --cpu-shares 0 --cgroup "+testrig.Cgroup(t))
}

func (r *reader) startPodman(t *testing.T) {
	testrig.NewPodman(t, "runc") // for the containers.conf that it writes
	testrig.WriteFile(t, "/etc/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`, 0o644)
	flags := "--network none --pids-limit 0 --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 --pull never"
	if r.user == nil {
		flags += " --cgroup-parent " + testrig.Cgroup(t)
		// Under /run, which starts empty: /var/lib would show the host's own images.
		testrig.WriteFile(t, "/etc/containers/storage.conf", "[storage]\ndriver = 'vfs'\nrunroot = '/run/storage'\ngraphroot = '/run/graph'\n", 0o644)
	}
	alias(t, "podman", "run", flags)
	r.env = append(r.env, "STORAGE_DRIVER=vfs")
	testrig.WriteFile(t, "/etc/containers/containers.conf.d/runc.conf", "[engine]\nruntime = 'runc'\n", 0o644)
	r.shell(t, "podman import --quiet "+r.archive+" ubuntu")
}

func (r *reader) installHadoop(t *testing.T) {
	testrig.Run(t, "groupadd", "--force", "hadoop").Must(t)
	testrig.WriteFile(t, "/etc/passwd", "yarn:x:4000:4000::/:/bin/sh\n"+testrig.ReadFile(t, "/etc/passwd"), 0o644)
	testrig.CopyFile(t, "../../testdata/hadoop-conf/plain/yarn-site.xml", yarnSite)
	addProperty(t, yarnSite, hadoopconf.KeyCgroupMountPath, "/sys/fs/cgroup"+testrig.Cgroup(t)) // within this test's own
	t.Cleanup(func() {
		if !strings.Contains(testrig.ReadFile(t, yarnSite), executor) {
			t.Error("yarn-site.xml does not name the executor")
		}
	})
}

func TestQuickStart(t *testing.T) { followQuickStart(t, installPrograms) }

func followQuickStart(t *testing.T, install func(*testing.T)) {
	engines := map[string]func(*reader, *testing.T){
		"Docker": (*reader).startDocker, "containerd": (*reader).startContainerd,
		"podman": (*reader).startPodman, "Rootless": (*reader).startRootlessPodman, "YARN": (*reader).installHadoop,
	}
	for _, section := range manual.Sections(t, "quickstart.md") {
		t.Run(section.Heading, func(t *testing.T) {
			testrig.Isolated(t, testrig.V2, func(t *testing.T) {
				r := newReader(t, install)
				if start := engines[section.Heading]; start != nil {
					start(r, t)
				}
				r.follow(t, section.Commands)
			})
		})
	}
}

func TestMovingFromNVIDIAsToolkit(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		r := newReader(t, installPrograms)
		const daemonJSON = `{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}`
		testrig.WriteFile(t, "/etc/docker/daemon.json", daemonJSON, 0o644)
		for _, name := range []string{"nvidia-container-runtime", "nvidia-container-runtime-hook"} {
			testrig.WriteFile(t, "/usr/bin/"+name, "#!/bin/sh\necho the toolkit ran >&2\nexit 1\n", 0o755)
		}
		r.startDocker(t)
		for _, section := range manual.Sections(t, "migrating.md") {
			r.follow(t, section.Commands)
		}
		r.docker.Run(t, "--gpus", "all", "ubuntu", "true").MustFail(t, "the toolkit ran")
		if got := testrig.ReadFile(t, "/etc/docker/daemon.json"); got != daemonJSON {
			t.Errorf("going back left %s", got)
		}
	})
}

func TestCommandReferenceIsCurrent(t *testing.T) {
	fresh := t.TempDir() + "/commands.md"
	testrig.Run(t, "make", "-s", "-C", testrig.Root(t), "docs", "COMMANDS_PAGE="+fresh).Must(t)
	if testrig.ReadFile(t, fresh) != testrig.ReadFile(t, testrig.Root(t)+"/docs/commands.md") {
		t.Error("docs/commands.md is not what the command definitions give; run make docs")
	}
}
