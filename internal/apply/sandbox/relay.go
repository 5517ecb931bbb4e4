package sandbox

/*
// Go hides who sent a signal, and which signals were ignored when the program started.
#include <errno.h>
#include <signal.h>
#include <unistd.h>

static sigset_t ignored;
static volatile int signal_pipe, command, interrupted;

__attribute__((constructor)) static void note_ignored(void) {
	struct sigaction action;
	for (int number = 1; number < NSIG; number++)
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			sigaddset(&ignored, number);
}

static int was_ignored(int number) { return sigismember(&ignored, number); }
static void set_signal_pipe(int fd) { signal_pipe = fd; }
static void set_command(int pid) { command = pid; }

// Reports whether the command got the signal too: the terminal, or the command itself, sent it
// to the whole process group. A hang-up is the exception, as it goes only to the session leader.
static int command_got_it(int number, siginfo_t *info) {
	if (info->si_code == SI_KERNEL)
		return number != SIGALRM && (number != SIGHUP || getsid(0) != getpid());
	return info->si_pid == command;
}

static void forward(int number, siginfo_t *info, void *context) {
	int saved = errno;
	char byte = number;
	if (number == SIGINT)
		interrupted = 1;
	if (!(command && command_got_it(number, info)) && write(signal_pipe, &byte, 1) < 0)
		errno = saved;
}

static void relay(int number) {
	struct sigaction action = {.sa_sigaction = forward, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
	sigaction(number, &action, NULL);
}

static int was_interrupted(void) { return interrupted; }

static void die_of_interrupt(void) {
	signal(SIGINT, SIG_DFL);
	raise(SIGINT);
}

static void suspend(void) {
	signal(SIGTSTP, SIG_DFL);
	raise(SIGTSTP);
	relay(SIGTSTP);
}
*/
import "C"

import (
	"errors"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// relay passes the signals that this process gets on to the command.
type relay struct{ signals *os.File }

func relayed() []unix.Signal {
	return []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGALRM, unix.SIGTERM, unix.SIGCONT, unix.SIGTSTP, unix.SIGWINCH, unix.SIGPWR,
	}
}

// newRelay holds signals back for a command that is about to start. Those that
// were ignored when this process started are ignored again, for it to inherit.
func newRelay() (relay, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return relay{}, os.NewSyscallError("pipe", err)
	}
	C.set_signal_pipe(C.int(ends[1]))
	for _, number := range append(relayed(), unix.SIGPIPE, unix.SIGXFSZ) {
		if C.was_ignored(C.int(number)) == 1 {
			signal.Ignore(number)
		}
	}
	for _, number := range relayed() {
		if C.was_ignored(C.int(number)) != 1 {
			C.relay(C.int(number))
		}
	}
	return relay{os.NewFile(uintptr(ends[0]), "signals")}, nil
}

// wait returns when the command has ended. When the command is suspended, this process suspends
// itself too, because it is the one that the shell watches.
func (r relay) wait(pid int, command Command) (exit Exit, err error) {
	C.set_command(C.int(pid))
	for _, number := range relayed() {
		C.relay(C.int(number))
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return Exit{Code: 1}, err
	}
	go r.deliver(process, command.Stopping)
	timedOut := command.enforceTimeLimit(process)
	defer func() { exit.TimedOut = timedOut() }()
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(pid, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return Exit{Code: 1}, os.NewSyscallError("wait", err)
		case status.Exited():
			return Exit{Code: status.ExitStatus()}, nil
		case status.Signaled():
			return Exit{Code: codeSignal + int(status.Signal()), Interrupted: status.Signal() == unix.SIGINT && C.was_interrupted() == 1}, nil
		case status.StopSignal() == unix.SIGTSTP:
			C.suspend()
		}
	}
}

// DieOfInterrupt ends this process by SIGINT. Only then does a shell that got the same Ctrl-C leave its loop or script.
func DieOfInterrupt() { C.die_of_interrupt() }

func (r relay) deliver(to *os.Process, stopping func()) {
	for number := make([]byte, 1); ; {
		if _, err := r.signals.Read(number); err != nil {
			return
		}
		_ = to.Signal(unix.Signal(number[0])) // it may have just ended
		if unix.Signal(number[0]) == unix.SIGTERM && stopping != nil {
			go stopping()
		}
	}
}
