package docker

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"accelgate/config"
	"accelgate/executor/internal/account"
)

const (
	container = "container_1700000000000_0001_01_000002"

	runFile = commandHeader + `
  cap-add=CHOWN
  cap-drop=ALL
  cgroup-parent=/hadoop-yarn/` + container + `
  detach=true
  docker-command=run
  group-add=1000,50
  image=registry.example:5000/team/job:1.0
  launch-command=bash,/local/a #b=c/launch_container.sh
  mounts=/logs:/logs:rw,/cache:/cache:ro+rslave,driver_1:/driver:ro
  name=` + container + `
  net=host
  runtime=nvidia
  tmpfs=/run
  user=1000:1000
  workdir=/local/a #b=c
`
)

func underPolicy(c command) runCommand {
	return runCommand{
		command: c, container: container,
		user: account.User{Name: "alice", Identity: account.Identity{UID: 1000, GID: 1000, Groups: []int{1000, 50}}},
		policy: config.ExecutorDocker{
			TrustedRegistries: []string{"registry.example:5000"}, AllowedCapabilities: []string{"CHOWN"},
			AllowedNetworks: []string{"host"}, AllowedRuntimes: []string{"nvidia"}, AllowedVolumeDrivers: []string{"local"},
		},
	}
}

func mustParse(t *testing.T, text string) command {
	t.Helper()
	c, err := parseCommand(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestOptions(t *testing.T) {
	got, err := underPolicy(mustParse(t, runFile)).options()
	want := []string{
		"--name=" + container, "--user=1000:1000", "--group-add=1000", "--group-add=50", "--cap-drop=ALL", "--cap-add=CHOWN",
		"--net=host", "--cgroup-parent=/hadoop-yarn/" + container, "--tmpfs=/run", "--workdir=/local/a #b=c",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

func TestAFileAsEditorsSaveIt(t *testing.T) {
	for _, text := range []string{
		"\ufeff" + runFile, strings.ReplaceAll(runFile, "\n", "\r\n"), "\n" + strings.ReplaceAll(runFile, "\n  ", "\n\n\t"),
		strings.Replace(runFile, "=true", "=True ", 1), strings.TrimSpace(runFile),
	} {
		if got := mustParse(t, text); !maps.Equal(got, mustParse(t, runFile)) {
			t.Errorf("%q reads as %q", text, got)
		}
	}
}

func TestMalformedFiles(t *testing.T) {
	for text, phrase := range map[string]string{
		"":                             "starts with",
		runFile + "image=other":        "twice",
		runFile + "security-opt=x":     "unknown key",
		runFile + "privileged=yes":     "true or false",
		runFile + "[second-section]":   "not key=value",
		runFile + "hostname=a\x00root": "NUL",
	} {
		if _, err := parseCommand(text); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q: got %v, want %q", text, err, phrase)
		}
	}
}

func TestRefusedValues(t *testing.T) {
	for _, line := range []string{
		"image=--privileged", "image=-v/:/host", "image=a b", "image=", "user=root", "user=1000:0", "user=01000:1000", "user=",
		"net=",
		"group-add=0", "group-add=docker", "cap-add=ALL", "cap-add=CHOWNER", "net=hostile", "net=container:other", "pid=container:other",
		"cgroup-parent=/system.slice", "cgroup-parent=/a/../" + container, "hostname=-h", "workdir=relative", "runtime=runc,nvidia",
		"tmpfs=/x:suid", "devices=/dev/mem:/dev/mem", "volume-driver=loc", "ports-mapping=--privileged",
		"mounts=/a:/b", "mounts=/a:/b:rw:z", "mounts=/a,b:/c:ro", "mounts=-v:/b:ro", "mounts=../up:/b:ro",
		"mounts=/dev/null:/var/run//nvidia-container-devices/all:ro",
	} {
		r := underPolicy(mustParse(t, runFile))
		key, value, _ := strings.Cut(line, "=")
		r.command[key] = value
		if args, err := allOptions(r); err == nil {
			t.Errorf("%s gave %q", line, args)
		}
	}
}

func TestTrustIsByWholeNames(t *testing.T) {
	for image, want := range map[string]bool{
		"trusted/job": true, "trusted/team/job:1": true, "ubuntu": true, "ubuntu:24.04": true, "host:5000/team/job": true,
		"trusted.evil.example/job": false, "trustedx/job": false, "evil/trusted/job": false,
		"host:5000/teams/job": false, "host:50001/team/job": false,
		"3f5e0a1b2c4d": false, "3f": false, "sha256:3f5e0a1b2c4d": false, strings.Repeat("3f", 32): false, "cafe:latest": true,
	} {
		if got := fromRegistry(image, []string{"trusted", "library", "host:5000/team/"}); got != want {
			t.Errorf("%s: trusted is %t", image, got)
		}
	}
}

func TestRefusedEnvFiles(t *testing.T) {
	// docker would fill the first from root's environment, and drop or change the others.
	for _, text := range []string{"HOME\n", "A=one\ntwo\n", "#A=b\n", " A=b\n", "=b\n", "A=b\r\n", "A=\xff\n", "A=" + strings.Repeat("b", 1<<16)} {
		if got, err := parseEnvFile(text); err == nil {
			t.Errorf("%.40q gave %.40q", text, got)
		}
	}
}

func TestUsersTextIsKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[ -~\té世]*`).Draw(t, "text")
		c, err := parseCommand(commandHeader + "\n  launch-command=" + text + "\n")
		if err != nil || c["launch-command"] != text {
			t.Fatalf("got %q, %v", c, err)
		}
		if got, err := parseEnvFile("A=" + text + "\n"); err != nil || !slices.Equal(got, []string{"A=" + text}) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func allOptions(r runCommand) ([]string, error) {
	options, err := r.options()
	if err != nil {
		return nil, err
	}
	ports, err := r.ports()
	if err != nil {
		return nil, err
	}
	mounts, err := r.mounts()
	for _, m := range mounts {
		options = append(options, m.option())
	}
	return append(options, ports...), err
}

// Whatever the file says, docker gets only options that this policy allows.
func FuzzRunCommand(f *testing.F) {
	f.Add(runFile)
	f.Add(runFile + "privileged=TRUE\npid=host\nports-mapping=:80\nservice-mode=true\n")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseCommand(text)
		if err != nil {
			return
		}
		r := underPolicy(c)
		options, err := allOptions(r)
		if err != nil {
			return
		}
		whole := []string{
			"--name=" + container, "--user=1000:1000", "--user=1000:50", "--group-add=1000", "--group-add=50",
			"--cap-drop=ALL", "--cap-add=CHOWN", "--net=host", "--volume-driver=local", "--publish-all",
		}
		free := []string{"--cgroup-parent", "--hostname", "--workdir", "--tmpfs", "--publish", "--mount", "--volume"}
		for _, option := range options {
			if name, _, _ := strings.Cut(option, "="); !slices.Contains(whole, option) && !slices.Contains(free, name) {
				t.Errorf("docker gets %q", option)
			}
		}
		if !strings.HasPrefix(options[1], "--user=1000:") || strings.HasPrefix(r.command["image"], "-") {
			t.Errorf("docker gets %q, then %q", options, r.command["image"])
		}
	})
}

// --run-docker starts nothing, and no value becomes an option.
func FuzzOtherCommands(f *testing.F) {
	for _, lines := range []string{
		"kill\nsignal=SIGUSR1", "stop\ntime=5", "rm\nhierarchy=yarn", "pull\nimage=a/b@sha256:0123456789ab", "images", "start",
		"inspect\nformat={{.State.Status}}", "volume\nsub-command=create\nvolume=v\ndriver=local", "volume\nsub-command=ls\nformat={{.Name}}",
	} {
		f.Add(commandHeader + "\nname=" + container + "\ndocker-command=" + lines)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseCommand(text)
		if err != nil {
			return
		}
		args, err := verbArguments(c, underPolicy(c).policy)
		if err != nil {
			return
		}
		if !slices.Contains(strings.Fields("inspect rm kill stop pull images volume"), args[0]) {
			t.Errorf("docker gets %q", args)
		}
		for _, arg := range args {
			name, _, _ := strings.Cut(arg, "=")
			if strings.HasPrefix(arg, "-") && !slices.Contains(strings.Fields("--type --format --force --volumes --signal -t --filter --driver"), name) {
				t.Errorf("docker gets %q", args)
			}
		}
	})
}

func FuzzEnvFile(f *testing.F) {
	f.Add("A=b=c # d\nNVIDIA_VISIBLE_DEVICES=0,1\n")
	f.Fuzz(func(t *testing.T, text string) {
		variables, err := parseEnvFile(text)
		if err == nil && strings.Join(variables, "\n") != strings.TrimRight(text, "\n") {
			t.Errorf("%q reads as %q", text, variables)
		}
	})
}
