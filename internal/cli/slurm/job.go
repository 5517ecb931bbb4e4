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

// ErrForged means that text of the job's user, such as its name, imitates Slurm's own account of its devices.
var ErrForged = errors.New("the job's name or comment imitates a line of scontrol, so its devices are not known")

// Allocated asks Slurm which devices a job has on a node, as items whose indices are Slurm's own. The prolog's
// variables do not serve: they leave out FPGAs, and their numbers mean different things in different versions.
func Allocated(ctx context.Context, job, node string) (devices.Request, error) {
	// By its plain id, the last task of an array would stand for all of them.
	ids, err := ask(ctx, "squeue", "--noheader", "--array", "--states=all", "--jobs="+job, "--format=%A %i")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(ids) {
		if exact, found := strings.CutPrefix(line, job+" "); found {
			job = strings.TrimSpace(exact)
			break
		}
	}
	shown, err := ask(ctx, "scontrol", "--details", "show", "job", job)
	if err != nil {
		return nil, err
	}
	return onNode(shown, func(nodes string) (bool, error) {
		if nodes == node || !strings.ContainsAny(nodes, ",[") {
			return nodes == node, nil
		}
		names, err := ask(ctx, "scontrol", "show", "hostnames", nodes)
		return slices.Contains(strings.Fields(names), node), err
	})
}

// JobsOn lists the ids of the jobs that have not finished on a node.
func JobsOn(ctx context.Context, node string) ([]string, error) {
	ids, err := ask(ctx, "squeue", "--noheader", "--all", "--nodelist="+node, "--format=%A")
	return strings.Fields(ids), err
}

// onNode reads the run of lines such as "Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0-1),fpga:1(IDX:1)".
// The job's user can add lines with line breaks in its name, but can neither remove Slurm's nor write next to them.
func onNode(details string, includesNode func(nodes string) (bool, error)) (devices.Request, error) {
	blocks := regexp.MustCompile(`(?m)(^ +Nodes=\S+ CPU_IDs=.*\n?)+`).FindAllString(details, 2)
	if len(blocks) > 1 {
		return nil, ErrForged
	}
	block := strings.Join(blocks, "")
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
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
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
