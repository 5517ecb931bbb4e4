// Package traffic runs the NodeManager's batches of tc commands.
package traffic

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"accelgate/executor/internal/exit"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/tool"
)

// Mode is what a batch may do.
type Mode int

// The three --tc operations.
const (
	Modify Mode = iota
	ReadState
	ReadStats
)

const (
	program       = "/sbin/tc"
	maxBatchBytes = 1 << 20
	timeout       = time.Minute
)

// Run checks a batch file and hands tc the checked text, never the file.
func Run(n *job.Node, mode Mode, unsafePath string) error {
	if err := job.Require(n.Policy.Features.TrafficControl, "feature.tc.enabled"); err != nil {
		return err
	}
	content, err := n.ReadFile(unsafePath, maxBatchBytes)
	if err != nil {
		return exit.TrafficControl.Errorf("%w", err)
	}
	batch, err := check(string(content), mode)
	if err != nil {
		return exit.TrafficControl.Errorf("%q, %w", unsafePath, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	tc := exec.Command(program, "-b", "-")
	if mode == ReadStats {
		tc = exec.Command(program, "-s", "-b", "-")
	}
	tc.Env, tc.Stdin = tool.Env(), strings.NewReader(batch)
	output, err := tool.Run(ctx, tc)
	if err == nil {
		_, err = os.Stdout.Write(output)
	}
	if err != nil {
		return exit.TrafficControl.Errorf("tc on %q: %w", unsafePath, err)
	}
	return nil
}

// check allows only the words that the NodeManager writes: tc as root can also load code and run programs.
func check(content string, mode Mode) (string, error) {
	var batch strings.Builder
	for i, line := range strings.Split(content, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		if !allowed(words, mode) {
			return "", fmt.Errorf("line %d: %.200q is not a command that the NodeManager sends with this operation", i+1, line)
		}
		batch.WriteString(strings.Join(words, " ") + "\n")
	}
	return batch.String(), nil
}

func allowed(words []string, mode Mode) bool {
	if len(words) < 4 || !slices.Contains([]string{"qdisc", "class", "filter"}, words[0]) || words[2] != "dev" || !isPlain(words[3]) {
		return false
	}
	if changes := words[1] == "add" || words[1] == "del"; words[1] != "show" && (!changes || mode != Modify) {
		return false
	}
	keywords := []string{"root", "parent", "handle", "classid", "htb", "default", "rate", "ceil", "protocol", "ip", "prio", "cgroup"}
	return !slices.ContainsFunc(words[4:], func(word string) bool {
		isQuantity := word[0] >= '0' && word[0] <= '9' && isPlain(word)
		return !isQuantity && !slices.Contains(keywords, word)
	})
}

func isPlain(word string) bool {
	return strings.Trim(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789:._-@") == ""
}
