package idcheck

import (
	"os/exec"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"accelgate/executor/internal/account"
	"accelgate/internal/testrig"
)

func TestProcessReadsTheKernelsIDs(t *testing.T) {
	command := exec.Command("sleep", "600")
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4002, Gid: 4003, Groups: []uint32{4010}}}
	pid := testrig.Start(t, command).Pid()
	testrig.Check(t, Process(pid, account.Identity{UID: 4002, GID: 4003, Groups: []int{4010, 4011}}))
	for phrase, user := range map[string]account.Identity{
		"as uid 4002":   {UID: 4001, GID: 4003, Groups: []int{4010}},
		"with gid 4003": {UID: 4002, GID: 4002, Groups: []int{4010}},
		"with gid 4010": {UID: 4002, GID: 4003},
	} {
		if err := Process(pid, user); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%+v: got %v, want %q", user, err, phrase)
		}
	}
}

func TestAnyCommandSurvivesTheArguments(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id, word := rapid.IntRange(0, 1<<31-1), rapid.OneOf(rapid.String(), rapid.Just("--"), rapid.Just(Flag))
		want := Entrypoint{
			User:         account.Identity{UID: id.Draw(t, "uid"), GID: id.Draw(t, "gid"), Groups: rapid.SliceOf(id).Draw(t, "groups")},
			ReportPipe:   rapid.SampledFrom([]string{"", "report"}).Draw(t, "pipe"),
			MountTargets: rapid.SliceOf(rapid.StringMatching(`/.*`)).Draw(t, "targets"),
			Command:      rapid.SliceOfN(word, 1, 5).Draw(t, "command"),
		}
		if got, err := parseArgs(want.Args()[1:]); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}
