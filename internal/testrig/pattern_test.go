package testrig_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"accelgate/internal/testrig"
)

// The expected subtests are those that `go test` selects by the same pattern with no isolation.
func TestRunPatternSelectsTheSameIsolatedTests(t *testing.T) {
	self, err := os.Executable()
	testrig.Check(t, err)
	ran := func(t *testing.T, flag string, env ...string) [][]string {
		command := exec.Command(self, "-test.v", "-test.run=^TestNested$", flag)
		command.Env = append(os.Environ(), env...)
		return regexp.MustCompile(`ran <.*>`).FindAllStringSubmatch(testrig.Finish(t, command).Must(t), -1)
	}
	testrig.Probe(t) // built once, for all the runs below
	testrig.Program(t, "accelgate")
	for _, flag := range []string{
		"-test.run=TestNested/one/a|TestNested/two/b",
		"-test.run=TestNested/one/a|TestNested/two",
		"-test.run=TestNone/x/y|TestNested/(one|two)/[a|/]$|TestNested/one/c d",
		"-test.skip=TestNested/one/a",
	} {
		t.Run(flag, func(t *testing.T) {
			got, want := ran(t, flag), ran(t, flag, "ACCELGATE_TEST_NO_ISOLATION=1")
			if len(want) == 0 || !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// Each Isolated body has a process of its own.
func TestNested(t *testing.T) {
	subtests := func(t *testing.T) {
		for _, name := range []string{"a", "b", "c d"} {
			t.Run(name, func(t *testing.T) { t.Logf("ran <%s>", t.Name()) })
		}
	}
	bodies := 0
	for _, name := range []string{"one", "two"} {
		t.Run(name, func(t *testing.T) {
			if os.Getenv("ACCELGATE_TEST_NO_ISOLATION") != "" {
				subtests(t)
				return
			}
			testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
				if bodies++; bodies > 1 {
					t.Error("two isolated tests ran in one process")
				}
				subtests(t)
			})
		})
	}
}
