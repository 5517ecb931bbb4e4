package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"accelgate/devices"
	"accelgate/internal/sys/tool"
)

const askTimeout = 30 * time.Second

// Allocated asks Slurm which devices a job has on a node, as items whose indices are Slurm's own. The prolog's
// variables do not serve: they leave out FPGAs, and their numbers mean different things in different versions.
func Allocated(ctx context.Context, job, node string) (devices.Request, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// The job's user chooses its name, which comes first and may have line breaks. So it is asked for apart, and skipped.
	name, err := ask(ctx, "squeue", "--noheader", "--states=all", "--jobs="+job, "--format=%A %j")
	if err != nil {
		return nil, err
	}
	shown, err := ask(ctx, "scontrol", "--details", "show", "job", job)
	if err != nil {
		return nil, err
	}
	_, name, _ = strings.Cut("\n"+name, "\n"+job+" ")
	_, shown, _ = strings.Cut(shown[max(strings.Index(shown, "JobId="+job+" "), 0):], "JobName=")
	return onNode(shown[len(sharedStart(name, shown)):], func(nodes string) (bool, error) {
		if nodes == node || !strings.ContainsAny(nodes, ",[") {
			return nodes == node, nil
		}
		names, err := ask(ctx, "scontrol", "show", "hostnames", nodes)
		return slices.Contains(strings.Fields(names), node), err
	})
}

// sharedStart is the text with which both begin. squeue may go on with other tasks of the same array.
func sharedStart(a, b string) string {
	size := 0
	for size < min(len(a), len(b)) && a[size] == b[size] {
		size++
	}
	return a[:size]
}

// onNode reads the first run of lines such as "Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0-1),fpga:1(IDX:1)".
// Later text is the user's again.
func onNode(details string, includesNode func(nodes string) (bool, error)) (devices.Request, error) {
	block := regexp.MustCompile(`(?m)(^ +Nodes=\S+ CPU_IDs=.*\n?)+`).FindString(details)
	for _, line := range regexp.MustCompile(`Nodes=(\S+) .*?(GRES=.*)?(\n|$)`).FindAllStringSubmatch(block, -1) {
		if includes, err := includesNode(line[1]); err != nil {
			return nil, err
		} else if !includes {
			continue
		}
		var items []string
		for _, gres := range regexp.MustCompile(`[=,](gpu|fpga)(?::[^(,]*)?\(IDX:([0-9,-]+)\)`).FindAllStringSubmatch(line[2], -1) {
			items = append(items, gres[1]+"="+gres[2])
		}
		return devices.ParseRequest(strings.Join(items, ","))
	}
	return nil, errors.New("scontrol does not show the job on this node")
}

func ask(ctx context.Context, name string, args ...string) (string, error) {
	program, err := tool.Find(name)
	if err != nil {
		return "", err
	}
	command := exec.Command(program, args...)
	if command.Env = tool.Env(); os.Getenv("SLURM_CONF") != "" { // slurmd sets it
		command.Env = append(command.Env, "SLURM_CONF="+os.Getenv("SLURM_CONF"))
	}
	output, err := tool.Run(ctx, command)
	if err != nil {
		return "", fmt.Errorf("asking Slurm: %w", err)
	}
	return string(output), nil
}
