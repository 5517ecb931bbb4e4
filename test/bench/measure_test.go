//go:build bench

package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

var (
	rounds = flag.Int("rounds", 200, "rounds of each comparison; the slow ones take a share of it")
	other  = flag.String("other", "", "a directory with another build of the programs, to compare starts with")
)

// contender is one way of doing the work that is compared.
type contender struct {
	name    string
	prepare func() // not timed; may be nil
	work    func()
	times   []float64 // milliseconds, by round
}

// race gives each contender one turn a round, in a new order each time, after a round to warm up.
func race(rounds int, contenders ...*contender) {
	shuffle := rand.New(rand.NewPCG(1, 1))
	for round := range max(rounds, 3) + 1 {
		for _, at := range shuffle.Perm(len(contenders)) {
			c := contenders[at]
			if c.prepare != nil {
				c.prepare()
			}
			begun := time.Now()
			c.work()
			if round > 0 {
				c.times = append(c.times, float64(time.Since(begun))/float64(time.Millisecond))
			}
		}
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// over is the median of what c took more than base in the same round.
func (c *contender) over(base *contender) float64 {
	differences := make([]float64, len(c.times))
	for round := range differences {
		differences[round] = c.times[round] - base.times[round]
	}
	return median(differences)
}

func (c *contender) ratio(base *contender) float64 { return 1 + c.over(base)/median(base.times) }

// table prints the contenders against the first.
func table(title string, contenders ...*contender) {
	base := contenders[0]
	fmt.Printf("\n| %s (%d rounds) | ms | added, ms | ratio |\n|---|--:|--:|--:|\n", title, len(base.times))
	for _, c := range contenders {
		fmt.Printf("| %s | %.1f | %+.2f | %.2f |\n", c.name, median(c.times), c.over(base), c.ratio(base))
	}
	fmt.Println()
}

func goal(what string, measured, most float64) {
	verdict := "met"
	if measured > most {
		verdict = "MISSED"
	}
	fmt.Printf("goal %s: %s is %.2f, at most %g\n", verdict, what, measured, most)
}

// must runs a command with less around it than testrig.Run has.
func must(t *testing.T, log *os.File, command *exec.Cmd) {
	command.Stderr = log
	if err := command.Run(); err != nil {
		t.Errorf("%s: %v\n%s", command, err, testrig.ReadFile(t, log.Name()))
	}
}

func newLog(t *testing.T) *os.File {
	log, err := os.OpenFile(testrig.Dir(t)+"/log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	testrig.Check(t, err)
	t.Cleanup(func() { testrig.Check(t, log.Close()) })
	return log
}

// bench runs body in namespaces of its own, with the helper programs built.
func bench(t *testing.T, body func(t *testing.T)) {
	passthrough(t)
	empty(t)
	testrig.Isolated(t, testrig.CurrentMode(), body)
}

func passthrough(t *testing.T) string { return testrig.Static(t, "./testdata/programs/passthrough") }
func empty(t *testing.T) string       { return testrig.Static(t, "./testdata/programs/empty") }
