package run_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

// Each line is run by bash twice, with $RUN empty and with it starting a sandbox.
func TestACommandBehavesAsWithoutIt(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		dir := testrig.Dir(t)
		testrig.WriteFile(t, dir+"/a directory/plain", `echo "no first line: $1"`, 0o755)
		for name, line := range map[string]string{
			"exit code":            `$RUN sh -c 'echo out; echo err >&2; exit 42'; echo $?`,
			"death by a signal":    `exec 2>/dev/null; $RUN sh -c 'kill -USR1 $$'; echo $?`,
			"arguments":            `$RUN printf '[%s]' --help -- '' 'a b' $'\xff\n' --config`,
			"pipes":                `seq 100000 | $RUN tac | $RUN cksum`,
			"a reader that leaves": `$RUN yes | head -1; echo ${PIPESTATUS[@]}`,
			"closing stdout early": `rm -f seen; $RUN sh -c 'exec >&-; until [ -e seen ]; do sleep 0.05; done' | { cat; touch seen; }`,
			"more descriptors":     `$RUN cat <(echo one) /dev/fd/7 /dev/stdin 7< <(echo two) < <(echo three)`,
			"no other descriptor":  `$RUN ls /proc/self/fd`,
			"environment":          `A=$'two\nlines' B= $RUN env | grep -v '^ACCELGATE_GRANTED=\|^ACCELGATE_LEASE=\|^_=' | sort`,
			"directory":            `cd 'a directory'; $RUN pwd -P; $RUN ls; cd /dev; $RUN pwd -P`,
			"a script with no #!":  `$RUN './a directory/plain' word; PATH="a directory:$PATH" $RUN plain again`,
			"umask and limits":     `umask 027; ulimit -Sn 500; ulimit -Sl 64; $RUN sh -c 'umask; cat /proc/self/limits'`,
			"priority and cores":   `nice -n 3 taskset 1 $RUN sh -c 'nice; grep Cpus_allowed: /proc/self/status'`,
			"ignored signals":      `trap '' HUP QUIT PIPE; $RUN grep 'Sig[IB]' /proc/self/status`,
			"privilege":            `$RUN grep 'id:.*0.0\|Groups\|^Cap\|NoNewPrivs' /proc/self/status | grep -vi 'pid\|tgid\|pgid\|sid'`,
			"session":              `$RUN cut -d' ' -f5,6 /proc/self/stat`,
			"shared memory":        `echo host >/dev/shm/file; $RUN sh -c 'cat /dev/shm/file; stat -fc %b /dev/shm'`,
			"the usual devices":    `$RUN sh -c 'head -c9 /dev/urandom | wc -c; head -c1 /dev/zero | od; echo >/dev/null; echo >/dev/full'`,
		} {
			t.Run(name, func(t *testing.T) {
				try := func(prefix string) testrig.Result {
					command := exec.Command("bash", "-c", fmt.Sprintf("RUN='%s'; %s", prefix, line))
					command.Dir, command.Env = dir, h.Command(t).Env
					result := testrig.Finish(t, command)
					result.Command = line
					return result
				}
				equal(t, "the result", try(testrig.Program(t, "accelgate")+" run --devices gpu=0 --"), try(""))
			})
		}
		equal(t, "the grant", testrig.Finish(t, h.script(t, "fpga=0,gpu=1", "echo $ACCELGATE_GRANTED")).Must(t), "gpu=1,fpga=0\n")
	})
}

func TestSignalsReachTheCommand(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		process := h.hold(t, "gpu=0", `for name in HUP INT QUIT USR1 USR2 ALRM WINCH; do trap "echo $name" $name; done`)
		want := "ready\n"
		for name := range strings.FieldsSeq("HUP INT QUIT USR1 USR2 ALRM WINCH") {
			testrig.Check(t, syscall.Kill(process.Pid(), unix.SignalNum("SIG"+name)))
			want += name + "\n"
			awaitOutput(t, process, want)
		}
		equal(t, "the exit code", process.Stop(syscall.SIGTERM).Code, 143)
	})
}

// terminal is a pseudo-terminal whose session a command leads.
type terminal struct {
	*testrig.Process
	keyboard *os.File
	path     string
	screen   string
}

func startOnTerminal(t *testing.T, command *exec.Cmd) *terminal {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testrig.Check(t, err)
	t.Cleanup(func() { _ = keyboard.Close() })
	raw, err := keyboard.SyscallConn()
	testrig.Check(t, err)
	var number int
	testrig.Check(t, raw.Control(func(fd uintptr) {
		testrig.Check(t, unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0))
		testrig.Check(t, unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: 31, Col: 400}))
		number, err = unix.IoctlGetInt(int(fd), unix.TIOCGPTN)
	}))
	testrig.Check(t, err)
	line, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testrig.Check(t, err)
	defer line.Close()
	command.Stdin, command.Stdout, command.Stderr = line, line, line
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return &terminal{Process: testrig.Start(t, command), keyboard: keyboard, path: line.Name()}
}

// send types keys, and returns what appears up to the awaited text.
func (term *terminal) send(t *testing.T, keys, awaited string) string {
	t.Helper()
	_, err := term.keyboard.WriteString(keys)
	testrig.Check(t, err)
	testrig.Check(t, term.keyboard.SetReadDeadline(time.Now().Add(2*time.Minute)))
	for buffer := make([]byte, 4096); !strings.Contains(term.screen, awaited); {
		n, err := term.keyboard.Read(buffer)
		if err != nil {
			t.Fatalf("%v while waiting for %q in:\n%s", err, awaited, term.screen)
		}
		term.screen += string(buffer[:n])
	}
	before, after, _ := strings.Cut(term.screen, awaited)
	term.screen = after
	return before
}

func TestTerminalAndJobControl(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		job := testrig.Dir(t) + "/job"
		testrig.WriteFile(t, job, `#!/bin/sh
			trap 'echo interrupted' INT
			echo "size $(stty size </dev/tty) on $(tty)."
			while :; do read -r line && echo "read $line"; [ "$line" = end ] && exit 5; done`, 0o755)
		shell := exec.Command("bash", "--norc", "--noediting", "-i")
		shell.Env = slices.Concat(h.Command(t).Env, []string{"PS1=prompt>", "HISTFILE="})
		term := startOnTerminal(t, shell)
		term.send(t, "", "prompt>")

		term.send(t, testrig.Program(t, "accelgate")+" run --devices gpu=0 -- "+job+"\n", "size 31 400 on /dev/pts/")
		term.send(t, "one\n", "read one")
		term.send(t, "\x03", "interrupted")
		if again := term.send(t, "two\n", "read two"); strings.Contains(again, "interrupted") {
			t.Errorf("one Ctrl-C arrived twice")
		}
		term.send(t, "\x1a", "Stopped")
		term.send(t, "echo status $?\n", "status 148")
		term.send(t, "fg\n", job)
		term.send(t, "end\n", "prompt>")
		term.send(t, "echo status $?\n", "status 5")
	})
}

func TestCtrlCEndsAShellLoop(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		loop := exec.Command("bash", "-c", `for i in 1 2; do "$0" run --devices gpu:1 -- sh -c 'echo ready; exec sleep 1000'; echo next; exit; done`,
			testrig.Program(t, "accelgate"))
		loop.Env = h.Command(t).Env
		term := startOnTerminal(t, loop)
		term.send(t, "", "ready")
		term.send(t, "\x03", "^C")
		term.Wait().MustFail(t, "signal: interrupt")
		h.CheckNoLeases(t)
	})
}

func TestAMissingProgramFailsBeforeItWaits(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		h.hold(t, "gpu:2", "")
		result := h.Accelgate(t, "run", "--wait", "--devices", "gpu:1", "--", "nosuchprogram")
		if result.Code != 127 || strings.Contains(result.Stderr, "waiting") {
			t.Error(result)
		}
	})
}

func TestAnEnvironmentFileAsPeopleSaveIt(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		file := testrig.Dir(t) + "/env"
		run := func(content string) testrig.Result {
			testrig.WriteFile(t, file, content, 0o600)
			return h.Accelgate(t, "run", "--env-file", file, "--devices", "none", "--", "sh", "-c", `printf '%s|%s' "$A" "$B"`)
		}
		for _, content := range []string{"A=1\nB=x =y\n", "\ufeff# mine\r\n\r\n  A=1\r\nB=x =y", "A=0\x00A=1\x00B=x =y\x00"} {
			equal(t, fmt.Sprintf("the values from %q", content), run(content).Must(t), "1|x =y")
		}
		equal(t, "a value of two lines", run("A=1\n2\x00").Must(t), "1\n2|")
		for _, content := range []string{"A=1\nhunter2\n", "A=1\nexport B=hunter2\n"} {
			if result := run(content); !strings.Contains(result.Stderr, file+":2 is not NAME=VALUE") || strings.Contains(result.Stderr, "hunter2") {
				t.Error(result)
			}
		}
	})
}

func TestAHangUpReachesTheCommand(t *testing.T) {
	onV2(t, func(t *testing.T, h host) {
		term := startOnTerminal(t, h.script(t, "gpu=0", "trap 'exit 9' HUP; echo ready; while :; do sleep 0.05; done"))
		term.send(t, "", "ready")
		testrig.Check(t, term.keyboard.Close())
		equal(t, "the exit code", term.Wait().Code, 9)
	})
}
