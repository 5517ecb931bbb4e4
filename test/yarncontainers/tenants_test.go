package yarncontainers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

const notAGroup = "not a group of the run-as user"

// misleadingGroups names the NodeManager's group after the gid of the tenant's second group.
func misleadingGroups() string {
	return fmt.Sprintf("%d:x:%d:\n", yarn.ID(yarn.ExtraGroup), yarn.ID(yarn.Daemons))
}

func extraGroup() string { return fmt.Sprint(yarn.ID(yarn.ExtraGroup)) }

// tenantDir makes a directory of the tenant's that the policy lets jobs mount.
func (n *node) tenantDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(n.LocalDir, "tenant")
	testrig.Check(t, err)
	testrig.Check(t, os.Chmod(dir, 0o755))
	give(t, yarn.Tenant, dir)
	return dir
}

func (n *node) groupFile(t *testing.T, content string) string {
	t.Helper()
	file := n.tenantDir(t) + "/group"
	testrig.WriteFile(t, file, content, 0o644)
	return file
}

func (j *dockerJob) relaunch() { j.keys = keys{"docker-command": "start", "name": j.id} }

// The rig's runc is older than 1.3, so both it and dockerd look groups up by name.
func TestAJobCannotChooseItsGroups(t *testing.T) {
	onDocker(t, map[string]func(*testing.T, *node){
		"docker, by a mount": func(t *testing.T, n *node) {
			j := n.dockerJob(t, "id -G", keys{"group-add": extraGroup(), "mounts": n.groupFile(t, misleadingGroups()) + ":/etc/group:ro"})
			j.refused(t, notAGroup)
			wantText(t, j.log("stdout"), "")
		},
		"docker, by a mount through a link": func(t *testing.T, n *node) {
			dir := n.tenantDir(t)
			testrig.Check(t, os.Symlink("/etc", dir+"/link"))
			mounts := dir + ":/own:ro," + n.groupFile(t, misleadingGroups()) + ":/own/link/group:ro"
			j := n.dockerJob(t, "", keys{"group-add": extraGroup(), "mounts": mounts}).entryPoint("id", "-G")
			j.refused(t, notAGroup)
			wantText(t, j.log("stdout.txt"), "")
		},
		"docker, by the image": func(t *testing.T, n *node) {
			root := jobRoot(t)
			testrig.WriteFile(t, root+"/etc/group", misleadingGroups(), 0o644)
			n.docker.Import(t, "trusted/groups", root)
			j := n.dockerJob(t, "id -G", keys{"group-add": extraGroup(), "image": "trusted/groups"})
			j.refused(t, notAGroup)
			wantText(t, j.log("stdout"), "")
		},
		"docker, before a shell or a relaunch": func(t *testing.T, n *node) {
			file := n.groupFile(t, "")
			j := n.dockerJob(t, "id -G; "+hold, keys{"group-add": extraGroup(), "mounts": file + ":/etc/group:ro"})
			process := j.startHeld(t, j.command(t))
			wantText(t, j.log("stdout"), "4002 4010\nrunning")
			testrig.WriteFile(t, file, misleadingGroups(), 0o644)
			n.SetExecutor(t, "", "feature.terminal.enabled", "true")
			shell := call(t, "--exec-container", n.commandFile(t, "shell", keys{"docker-command": "exec", "name": j.id, "launch-command": "id,-G"}))
			wantIn(t, shell.Stdout, notAGroup)
			j.release(t)
			process.Wait().Must(t)
			j.relaunch()
			j.refused(t, notAGroup)
		},
		"docker, by a mount over the check": func(t *testing.T, n *node) {
			binary := testrig.Dir(t) + "/docker"
			testrig.WriteFile(t, binary, "#!/bin/sh\necho \"$@\" >>$0.calls\nexec "+testrig.Tool(t, "docker")+` "$@"`, 0o755)
			n.set(t, "docker", "docker.binary", binary)
			own := n.tenantDir(t)
			program := own + "/accelgate-identity-check"
			testrig.WriteFile(t, program, "#!/bin/sh\n: >/own/replaced\n", 0o755)
			testrig.Check(t, os.Symlink("/tmp/harmless", own+"/link"))

			// The job learns the check's path in its first run, and points a mount at it for the relaunch.
			j := n.dockerJob(t, "ls /.accelgate", keys{"mounts": own + ":/own:rw," + program + ":/own/link:ro"})
			secret := strings.TrimSpace(j.output(t))
			if strings.Contains(testrig.ReadFile(t, binary+".calls"), secret) {
				t.Errorf("%q was on a command line, which every user can read", secret)
			}
			testrig.Check(t, os.Remove(own+"/link"))
			testrig.Check(t, os.Symlink("/.accelgate/"+secret+"/accelgate-identity-check", own+"/link"))
			j.relaunch()
			j.refused(t)

			testrig.Check(t, os.Symlink("/.accelgate", own+"/whole"))
			j = n.dockerJob(t, "", keys{"mounts": own + ":/own:rw," + own + ":/own/whole:ro"}).entryPoint("true")
			j.variables = "PATH=/own:/bin\n"
			j.refused(t, "not found")
			if exists(own + "/replaced") {
				t.Error("the job's program ran in place of the check")
			}
		},
		"runc": func(t *testing.T, n *node) {
			root := testrig.Dir(t)
			testrig.WriteFile(t, root+"/etc/group", misleadingGroups(), 0o644)
			byImage, byMount := n.runcJob(t, "id -G"), n.runcJob(t, "id -G").mount(root+"/etc/group", "/etc/group", "ro")
			byImage.layers = append(byImage.layers, squash(t, root, n.Dir+"/groups.sqsh"))
			n.set(t, "runc", "runc.allowed.ro-mounts", n.host.NodeDir+","+root)
			for _, j := range []*runcJob{byImage, byMount} {
				wantExit(t, j.run(t), exitRuncRun, notAGroup)
				wantText(t, j.log("stdout"), "")
			}
			n.set(t, "runc", "runc.binary", testrig.Tool(t, "runc-current"))
			wantText(t, byMount.output(t), "4002 4010")
		},
	})
}

func TestTheIdentityCheckGivesNoRights(t *testing.T) {
	onRunc(t, map[string]func(*testing.T, *node){"in the setuid program": func(t *testing.T, _ *node) {
		ids := fmt.Sprintf("%d,%[1]d", yarn.ID(yarn.Daemons))
		wantExit(t, call(t, "--verify-identity", ids, "", "--", "/usr/bin/id"), exitDocker, "does not run as root")
	}})
}

func TestAnImageKeepsItsCommand(t *testing.T) {
	onDocker(t, map[string]func(*testing.T, *node){"entry point and arguments": func(t *testing.T, n *node) {
		n.docker.Import(t, "trusted/echo", n.rootfs, `ENTRYPOINT ["echo", "--", "first"]`, `CMD ["default"]`)
		wantText(t, n.dockerJob(t, "", keys{"image": "trusted/echo"}).entryPoint().output(t), "-- first default")
		wantText(t, n.dockerJob(t, "", keys{"image": "trusted/echo"}).entryPoint("given").output(t), "-- first given")
		n.dockerJob(t, "", nil).entryPoint().refused(t, "command")
	}, "PATH": func(t *testing.T, n *node) {
		n.docker.Import(t, "trusted/path", n.rootfs, "ENV PATH=/opt/bin:/bin")
		for _, name := range []string{image, "trusted/path"} {
			want := n.docker.Run(t, name, "sh", "-c", "env | grep PATH").Must(t)
			wantText(t, n.dockerJob(t, "env | grep PATH", keys{"image": name}).output(t), strings.TrimSpace(want))
		}
		j := n.dockerJob(t, hold, nil)
		process := j.startHeld(t, j.command(t))
		wantText(t, n.docker.Call(t, "exec", j.id, "id", "-u").Must(t), "4002") // as an operator would
		j.release(t)
		process.Wait().Must(t)
	}})
}

func TestWhatAJobMayMount(t *testing.T) {
	onDocker(t, map[string]func(*testing.T, *node){
		"nothing for an image id": func(t *testing.T, n *node) {
			n.set(t, "docker", "docker.trusted.registries", "library")
			id := strings.TrimSpace(n.docker.Call(t, "inspect", "--format={{.Id}}", image).Must(t))
			hex := strings.TrimPrefix(id, "sha256:")
			for _, name := range []string{id, hex, hex[:12]} {
				j := n.dockerJob(t, "", keys{"image": name}).entryPoint("probe", "/host/gpu0")
				wantText(t, j.output(t), "/host/gpu0: absent")
			}
		},
		"nothing below another user's private directory": func(t *testing.T, n *node) {
			private := n.tenantDir(t)
			inner := private + "/inner"
			testrig.WriteFile(t, inner+"/file", "secret", 0o644)
			give(t, yarn.Daemons, private)
			testrig.Check(t, os.Chmod(private, 0o750))
			docker := n.dockerJob(t, "cat /data/file", keys{"mounts": inner + ":/data:ro"})
			runc := n.runcJob(t, "cat /data/file").mount(inner, "/data", "ro")
			docker.refused(t, "permission denied")
			wantExit(t, runc.run(t), exitRuncRun, "permission denied")
			for _, section := range []string{"docker", "runc"} { // unless the policy names that very path
				n.set(t, section, section+".allowed.ro-mounts", n.host.NodeDir+","+inner)
			}
			wantText(t, docker.output(t)+runc.output(t), "secretsecret")
		},
		"nothing writable below a read-only source": func(t *testing.T, n *node) {
			for _, parent := range []string{testrig.Dir(t), n.tenantDir(t)} {
				below := parent + "/source/below"
				testrig.Tmpfs(t, below, 1<<20)
				t.Cleanup(func() { testrig.Check(t, unix.Unmount(below, unix.MNT_DETACH)) })
				testrig.WriteFile(t, below+"/file", "kept", 0o666)
				for _, section := range []string{"docker", "runc"} {
					n.set(t, section, section+".allowed.ro-mounts", n.host.NodeDir+","+parent)
				}
				const script = "cat /data/below/file; ! echo changed >/data/below/file"
				wantIn(t, n.dockerJob(t, script, keys{"mounts": parent + "/source:/data:ro"}).output(t), "kept", "Read-only")
				wantIn(t, n.runcJob(t, script).mount(parent+"/source", "/data", "ro").output(t), "kept", "Read-only")
				testrig.WriteFile(t, below+"/file", "the host still writes", 0o666)
			}
		},
		"no mount point in the NodeManager's directories": func(t *testing.T, n *node) {
			own, planted := n.tenantDir(t), "/local/nmPrivate/planted"
			n.dockerJob(t, "", keys{"mounts": n.LocalDir + ":/local:rw," + own + ":" + planted + ":ro"}).refused(t, "read-only")
			wantExit(t, n.runcJob(t, "").mount(n.LocalDir, "/local", "rw").mount(own, planted, "ro").run(t), exitRuncRun, "read-only")
			if exists(n.LocalDir + "/nmPrivate/planted") {
				t.Error("root created a directory for the job")
			}
		},
		"nothing onto the host": func(t *testing.T, n *node) {
			shared, own := testrig.Dir(t), n.tenantDir(t)
			testrig.Tmpfs(t, shared, 1<<20)
			t.Cleanup(func() { testrig.Check(t, unix.Unmount(shared, unix.MNT_DETACH)) })
			testrig.Check(t, unix.Mount("", shared, "", unix.MS_SHARED, ""))
			testrig.WriteFile(t, shared+"/other/file", "the host's", 0o644)
			testrig.WriteFile(t, own+"/file", "the job's", 0o644)
			n.set(t, "docker", "docker.allowed.ro-mounts", n.host.NodeDir+","+shared)
			j := n.dockerJob(t, "cat /data/other/file", keys{"mounts": shared + ":/data:ro+rshared," + own + ":/data/other:ro"})
			wantText(t, j.output(t), "the job's")
			wantText(t, testrig.ReadFile(t, shared+"/other/file"), "the host's")
		},
		"no directory, file or planted link as a device": func(t *testing.T, n *node) {
			dir := n.tenantDir(t)
			testrig.WriteFile(t, dir+"/file", "", 0o644)
			testrig.Check(t, os.Symlink(n.host.Devices[0].Path, dir+"/link"))
			n.set(t, "docker", "docker.allowed.devices", "regex:.*")
			for _, source := range []string{n.host.NodeDir, dir + "/file", dir + "/link"} {
				n.dockerJob(t, "", keys{"devices": source + ":/dev/passed"}).refused(t, source, "is not a device node")
			}
		},
	})
}

// pausingDocker makes `docker start` wait until resume is called.
func (n *node) pausingDocker(t *testing.T) (paused func() bool, resume func()) {
	t.Helper()
	binary := testrig.Dir(t) + "/docker"
	testrig.WriteFile(t, binary, "#!/bin/sh\n[ $1 = start ] && mkdir $0.paused && until [ -e $0.resume ]; do sleep 0.05; done\n"+
		"exec "+testrig.Tool(t, "docker")+` "$@"`, 0o755)
	n.set(t, "docker", "docker.binary", binary)
	return func() bool { return exists(binary + ".paused") }, func() { testrig.WriteFile(t, binary+".resume", "", 0o644) }
}

func TestASecondLaunchOfOneID(t *testing.T) {
	// wantUndisturbed wants the first launch to keep its lease, and to have no exit code yet.
	wantUndisturbed := func(t *testing.T, j job) {
		t.Helper()
		if leases := j.host.Leases(t); len(leases) != 1 || exists(j.pidFile+".exitcode") {
			t.Errorf("leases: %v; exit code written: %t", leases, exists(j.pidFile+".exitcode"))
		}
	}
	onDocker(t, map[string]func(*testing.T, *node){
		"while docker starts the first": func(t *testing.T, n *node) {
			paused, resume := n.pausingDocker(t)
			first, second := n.groupFile(t, "first"), n.groupFile(t, "second")
			j := n.dockerJob(t, "cat /file", keys{"mounts": first + ":/file:ro"})
			j.allocateFPGA(t, 0)
			process := testrig.Start(t, j.command(t))
			testrig.Eventually(t, "docker start", paused)
			j.keys["mounts"] = strings.Replace(j.keys["mounts"], first, second, 1)
			wantExit(t, j.run(t), exitDocker, "is running already")
			wantUndisturbed(t, j.job)
			resume()
			process.Wait().Must(t)
			wantText(t, j.log("stdout"), "first")
		},
		"after the first's executor was killed": func(t *testing.T, n *node) {
			docker, runc := n.dockerJob(t, hold, nil), n.runcJob(t, hold)
			check := func(j job, launch func() testrig.Result, first *testrig.Process, code int) {
				first.Stop(syscall.SIGKILL)
				wantExit(t, launch(), code, "is running already")
				wantUndisturbed(t, j)
				j.release(t)
				testrig.Eventually(t, "the job to end", func() bool {
					call(t, "--reap-runc-layer-mounts", "0").Must(t)
					return len(n.host.Leases(t))+len(n.leftovers(t)) == 0
				})
			}
			docker.allocateFPGA(t, 0)
			check(docker.job, func() testrig.Result { return docker.run(t) }, docker.startHeld(t, docker.command(t)), exitDocker)
			runc.allocateFPGA(t, 1)
			check(runc.job, func() testrig.Result { return runc.run(t) }, runc.startHeld(t, runc.command(t)), exitRuncRun)
		},
	})
}

// runc reads /etc/group while it starts a container, and a named pipe there blocks it.
func TestAStartThatHangsTimesOut(t *testing.T) {
	t.Parallel() // it waits out the real timeouts
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newNode(t, testrig.NewHost(t, 0, 2))
		n.startDocker(t)
		pipe := n.tenantDir(t) + "/pipe"
		testrig.Check(t, unix.Mkfifo(pipe, 0o644))
		unblock := func() (blocked bool) {
			writer, err := os.OpenFile(pipe, os.O_WRONLY|unix.O_NONBLOCK, 0)
			return err == nil && writer.Close() == nil
		}
		docker := n.dockerJob(t, "echo ran", keys{"mounts": pipe + ":/etc/group:ro"})
		runcPipe := n.tenantDir(t) + "/pipe"
		testrig.Check(t, unix.Mkfifo(runcPipe, 0o644))
		runc := n.runcJob(t, "echo ran").mount(runcPipe, "/etc/group", "ro")
		docker.allocateFPGA(t, 0)
		dockerLaunch := testrig.Start(t, docker.command(t))
		testrig.Eventually(t, "the first lease", func() bool { return len(n.host.Leases(t)) == 1 })
		runc.allocateFPGA(t, 1)
		wantExit(t, testrig.Start(t, runc.command(t)).Wait(), exitRuncRun, "timed out")
		wantExit(t, dockerLaunch.Wait(), exitDocker, "timed out")
		if leases := n.host.Leases(t); len(leases) > 0 {
			t.Errorf("still leased: %v", leases)
		}
		wantText(t, strings.Join(testrig.CgroupDirs("/"+n.Hierarchy+"/runc-"+runc.id), " "), "")

		// dockerd goes on with the start once the pipe lets it, but the device is no longer the job's.
		testrig.Eventually(t, "the container to go", func() bool {
			return !unblock() && n.docker.Call(t, "ps", "--all", "--quiet").Must(t) == ""
		})
		wantText(t, docker.log("stdout")+runc.log("stdout"), "")
		n.awaitNothingLeft(t)
	})
}

// privateDir is closed to the tenant, and has an open directory in it.
func (n *node) privateDir(t *testing.T) string {
	t.Helper()
	dir := n.tenantDir(t) + "/private"
	testrig.Check(t, os.Mkdir(dir, 0o700))
	testrig.WriteFile(t, dir+"/open/secret", "hunter2", 0o644)
	return dir
}

func TestRootDoesNothingInAPrivateDirectoryForAJob(t *testing.T) {
	onDocker(t, map[string]func(*testing.T, *node){
		"docker's working directory": func(t *testing.T, n *node) {
			j := n.dockerJob(t, "", keys{"mounts": filepath.Dir(n.privateDir(t)) + ":/x:ro"}).entryPoint("cat", "secret")
			j.keys["workdir"] = "/x/private/open"
			j.refused(t, "cannot reach the working directory")
			wantText(t, j.log("stdout.txt"), "")
		},
		"runc's working directory": func(t *testing.T, n *node) {
			// The job sees a directory of its own over the real one, as it would after a swap on the host.
			own, j := n.tenantDir(t), n.runcJob(t, "")
			testrig.Check(t, os.Symlink("/tmp/x/private/open", own+"/"+j.id))
			j.mount(own, j.appDir, "ro").mount(filepath.Dir(n.privateDir(t)), "/tmp/x", "ro")
			wantExit(t, j.run(t), exitRuncRun, "is not in its work directory")
		},
		"a mount point": func(t *testing.T, n *node) {
			private := n.privateDir(t)
			n.dockerJob(t, "", keys{"mounts": private + ":/v:rw," + n.tenantDir(t) + ":/v/planted:ro"}).refused(t)
			if exists(private + "/planted") {
				t.Error("root made a directory for the job")
			}
		},
		"the check's directory is a link": func(t *testing.T, n *node) {
			root := jobRoot(t)
			testrig.Check(t, os.Mkdir(root+"/real", 0o755))
			testrig.Check(t, os.Symlink("/real", root+"/.accelgate"))
			n.docker.Import(t, "trusted/link", root)
			n.dockerJob(t, "", keys{"image": "trusted/link"}).refused(t, "is a link in the image")
		},
	})
}
