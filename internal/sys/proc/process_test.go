package proc

import (
	"os"
	"testing"
)

func TestAProcessNameCannotForgeItsStatus(t *testing.T) {
	got, err := parseStat("7 (a) Z 1 (b) S 5 7 7 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 3 0 999 0 0\n")
	if want := (Stat{State: 'S', Parent: 5, flags: 4194304, threads: 3, Started: 999}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestAReusedPidIsAnotherProcess(t *testing.T) {
	self, err := Identify(os.Getpid())
	if err != nil || !self.Alive() {
		t.Fatalf("this process is %+v, %v, and is not alive", self, err)
	}
	if earlier := (ID{self.Pid, self.Started - 1}); earlier.Alive() {
		t.Error("an earlier process with the same pid is taken to be alive")
	}
}
