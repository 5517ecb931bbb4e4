package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// helpSection returns the lines under a heading of --help, such as "OPTIONS".
func helpSection(help, heading string) []string {
	match := regexp.MustCompile(`(?m)^(?:GLOBAL )?` + heading + `:\n((?: .*\n)+)`).FindStringSubmatch(help)
	if match == nil {
		return nil
	}
	return strings.Split(strings.TrimSpace(match[1]), "\n")
}

// walkHelp visits the help text of a command of the release, and of each command below it.
func walkHelp(t *testing.T, old version, path []string, visit func(path []string, help string)) {
	t.Helper()
	help := old.run(t, "accelgate", append(slices.Clone(path), "--help")...).Stdout
	visit(path, help)
	for _, line := range helpSection(help, "COMMANDS") {
		if name := strings.Fields(line)[0]; name != "help," {
			walkHelp(t, old, append(slices.Clone(path), name), visit)
		}
	}
}

// Beside --help, a flag is parsed but the command does not run. An unknown flag exits with 2, as does a missing value.
func TestCommandsAndFlags(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, old version) {
		compare := func(args ...string) int {
			before := old.run(t, "accelgate", args...)
			sameExit(t, before, today(t).run(t, "accelgate", args...))
			return before.Code
		}
		var accepted []string
		walkHelp(t, old, nil, func(path []string, help string) {
			with := func(args ...string) []string { return slices.Concat(path, args) }
			compare(with("--help")...)
			compare(with("--no-such-flag")...)
			for _, line := range helpSection(help, "OPTIONS") {
				names, _, _ := strings.Cut(strings.TrimSpace(line), "  ")
				for _, flag := range regexp.MustCompile(`(?:^|, )(--?[\w-]+)`).FindAllStringSubmatch(names, -1) {
					codes := []int{compare(with("--help", flag[1])...), compare(with("--help", flag[1]+"=1s")...)}
					if slices.Contains(codes, 0) {
						accepted = append(accepted, flag[1])
					}
				}
			}
		})
		// The reference page was made from the same definitions, so it shows whether the walk missed a flag.
		page := testrig.ReadFile(t, old.src+"/docs/commands.md")
		for _, flag := range regexp.MustCompile("(?m)^\\| `(--?[\\w-]+)").FindAllStringSubmatch(page, -1) {
			if !slices.Contains(accepted, flag[1]) {
				t.Errorf("%s was not tried", flag[1])
			}
		}
	})
}

// The examples in the release's help, and one call for each kind of failure, end as they did.
func TestExitCodes(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, old version) {
		var calls []string
		walkHelp(t, old, nil, func(_ []string, help string) {
			for _, example := range regexp.MustCompile(`(?m)^ {5,}(?:sudo )?(accelgate .*)$`).FindAllStringSubmatch(help, -1) {
				calls = append(calls, example[1])
			}
		})
		if len(calls) == 0 {
			t.Fatal("the release's help has no examples")
		}
		calls = append(calls,
			"accelgate", "accelgate no-such-command", "accelgate help no-such-command", "accelgate list extra",
			"accelgate plan", "accelgate plan gpu=99", "accelgate plan nonsense", "accelgate drain gpu=99",
			"accelgate run -- true", "accelgate run --devices gpu=99 -- true", "accelgate run --devices none -- /",
			"accelgate run --devices none -- sh -c 'exit 42'", "accelgate run --devices none -- sh -c 'kill -9 $$'",
			"accelgate run --devices gpu:4 -- accelgate plan gpu:1",
			"accelgate --config /etc/passwd list", "accelgate config check /etc/passwd", "accelgate doctor --config /etc/passwd",
			"accelgate setup no-such-engine", "accelgate yarn aocl diagnose",
			"accelgate-hook --help", "accelgate-hook --version", "accelgate-hook", "accelgate-hook no-such-phase",
			"accelgate-runtime --version", "accelgate-runtime state no-such-container",
			"accelgate-runtime create --bundle /absent id")
		// With nothing on stdin, a phase that the hook knows exits with 1, and any other with 2.
		phases := regexp.MustCompile(`\] (\w+(?: \| \w+)+)`).FindStringSubmatch(old.run(t, "accelgate-hook", "--help").Must(t))
		for phase := range strings.SplitSeq(phases[1], " | ") {
			calls = append(calls, "accelgate-hook --config "+testrig.DefaultConfig+" "+phase)
		}

		run := func() (results []testrig.Result) {
			testrig.NewHost(t, 4, 2)
			dir := testrig.Dir(t)
			for _, call := range calls {
				shell := command("sh", "-c", call)
				shell.Dir, shell.Env = dir, append(shell.Env, "PATH=/usr/bin:/bin")
				results = append(results, testrig.Finish(t, shell))
			}
			return results
		}
		before := run()
		upgrade(t)
		for i, result := range run() {
			sameExit(t, before[i], result)
		}
	})
}
