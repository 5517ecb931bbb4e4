package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/cli/slurm"
)

// turnedOff marks a line of gres.conf that accelgate's own lines replace.
const turnedOff = "# replaced by accelgate setup: "

// slurmFiles are a node's two files. Where slurmd gets its settings from the controller, neither need exist.
type slurmFiles struct{ conf, gres *file }

func (h Host) readSlurm(configFile string) (slurmFiles, error) {
	path := cmp.Or(configFile, os.Getenv("SLURM_CONF"), h.path("/etc/slurm/slurm.conf"))
	if older := h.path("/etc/slurm-llnl/slurm.conf"); configFile == "" && !exists(path) && exists(older) {
		path = older
	}
	path, err := filepath.Abs(path)
	dir := filepath.Dir(path)
	if filepath.Base(path) == "gres.conf" {
		path = filepath.Join(dir, "slurm.conf")
	}
	files := slurmFiles{&file{path: path}, &file{path: filepath.Join(dir, "gres.conf")}}
	return files, errors.Join(err, files.conf.load(), files.gres.load())
}

// setting returns the value that slurm.conf itself gives a key.
func (f slurmFiles) setting(key string) string {
	found := regexp.MustCompile(`(?im)^(?:\x{feff})?[ \t]*`+key+`[ \t]*=[ \t]*"?([^\s"#]*)`).FindAllSubmatch(withoutBlock(f.conf.before), -1)
	if len(found) == 0 {
		return ""
	}
	return string(found[len(found)-1][1])
}

// script is where the prolog or the epilog goes. If slurm.conf runs all of a directory, that is the place.
func (f slurmFiles) script(key string) (path string, runs bool) {
	pattern := f.setting(key)
	for _, name := range []string{"accelgate", "accelgate.sh"} {
		path = filepath.Join(filepath.Dir(pattern), name)
		if matches, _ := filepath.Match(pattern, path); matches && !strings.ContainsAny(path, "*?[") {
			return path, true
		}
	}
	return filepath.Join(filepath.Dir(f.conf.path), strings.ToLower(key)+".d", "accelgate"), false
}

func (h Host) configureSlurm(options Options) (Plan, error) {
	files, err := h.readSlurm(options.ConfigFile)
	if err != nil {
		return Plan{}, err
	}
	list, configPath, err := options.Offered()
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Restart: "to take effect: copy slurm.conf to the other nodes, and restart slurmctld and slurmd"}
	list = slices.DeleteFunc(list, func(device devices.Device) bool {
		err := slurm.Describable(device)
		if err != nil {
			plan.Notes = append(plan.Notes, err.Error())
		}
		return err != nil
	})
	if len(list) == 0 {
		return Plan{}, errors.New("this host has no device that gres.conf could list; see accelgate list")
	}
	gres, err := files.gresWith(list)
	if err != nil {
		return Plan{}, err
	}
	plan.Steps = files.gres.replace(gres)
	settings := ""
	for key, arguments := range map[string]string{"Prolog": "prolog --gres-conf " + ShellWord(files.gres.path), "Epilog": "epilog"} {
		path, runs := files.script(key)
		steps, err := writeScript(path, fmt.Sprintf("#!/bin/sh\n# Written by accelgate setup slurm.\nexec %s --config %s slurm %s\n",
			ShellWord(filepath.Join(h.Programs, "accelgate")), ShellWord(configPath), arguments))
		if plan.Steps = append(plan.Steps, steps...); err != nil {
			return Plan{}, err
		}
		if current := files.setting(key); current == "" {
			// A pattern that matches nothing is no error, so this line also suits nodes without accelgate.
			settings += key + "=" + filepath.Dir(path) + "/*\n"
		} else if !runs {
			plan.Notes = append(plan.Notes, fmt.Sprintf("slurm.conf already has %s=%s; have that run %s, and fail if it fails", key, current, path))
		}
	}
	files.planSettings(&plan, settings, list)
	return plan, nil
}

// gresWith returns gres.conf with a line for each device, in place of those that it had for GPUs and FPGAs.
func (f slurmFiles) gresWith(list []devices.Device) ([]byte, error) {
	rest := withoutBlock(f.gres.before)
	theirs := regexp.MustCompile(`(?im)^[^#\n]*\b(Name *= *(gpu|fpga)\b|AutoDetect *=).*`)
	if shared := regexp.MustCompile(`(?i)NodeName *=`); slices.ContainsFunc(theirs.FindAll(rest, -1), shared.Match) {
		return nil, fmt.Errorf("%s describes the devices of several nodes; give this node a gres.conf of its own", f.gres.path)
	}
	return withBlock(theirs.ReplaceAll(rest, []byte(turnedOff+"$0")), strings.Join(slurm.GresLines(list), "\n")+"\n"), nil
}

// planSettings adds to slurm.conf what it lacks and every node can share, and says the rest.
func (f slurmFiles) planSettings(plan *Plan, scripts string, list []devices.Device) {
	lines := slices.Sorted(strings.Lines(scripts))
	var kinds, counts []string
	for _, kind := range devices.Kinds() {
		if count := len(slices.DeleteFunc(slices.Clone(list), func(d devices.Device) bool { return d.Kind != kind })); count > 0 {
			kinds, counts = append(kinds, string(kind)), append(counts, fmt.Sprint(kind, ":", count))
		}
	}
	if f.setting("GresTypes") == "" {
		lines = append(lines, "GresTypes="+strings.Join(kinds, ",")+"\n")
	}
	// Without Alloc, the devices are not held until the job's first step.
	switch flags, canDefer := f.setting("PrologFlags"), slurm.CanDeferBatch(context.Background()); {
	case flags == "" && canDefer:
		lines = append(lines, "PrologFlags=Alloc,DeferBatch\n")
	case flags == "":
		lines = append(lines, "PrologFlags=Alloc\n")
	case canDefer && !strings.Contains(strings.ToLower(flags), "deferbatch"):
		plan.Notes = append(plan.Notes, "in slurm.conf, PrologFlags needs Alloc and DeferBatch, so that a batch job that the prolog stops never starts")
	}
	plan.Notes = append(plan.Notes, fmt.Sprintf("in slurm.conf, this node's line needs Gres=%s, and GresTypes needs %s",
		strings.Join(counts, ","), strings.Join(kinds, ",")))
	switch {
	case f.conf.info == nil:
		plan.Notes = append(plan.Notes, "there is no "+f.conf.path+"; the controller's needs: "+strings.Join(strings.Fields(strings.Join(lines, "")), " "))
	case len(lines) > 0:
		plan.Steps = append(plan.Steps, f.conf.replace(withBlock(withoutBlock(f.conf.before), strings.Join(lines, "")))...)
	}
}

func writeScript(path, text string) ([]Step, error) {
	script := &file{path: path}
	if err := script.load(); err != nil || string(script.before) == text {
		return nil, err
	}
	return []Step{{Change: script.diff([]byte(text)), Apply: func() error {
		if err := script.write([]byte(text)); err != nil {
			return err
		}
		return os.Chmod(path, 0o755)
	}}}, nil
}

func (h Host) undoSlurm(options Options) (Plan, error) {
	files, err := h.readSlurm(options.ConfigFile)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Restart: "to take effect: restart slurmctld and slurmd"}
	for _, f := range []*file{files.conf, files.gres} {
		if content := bytes.ReplaceAll(withoutBlock(f.before), []byte(turnedOff), nil); len(content) > 0 {
			plan.Steps = append(plan.Steps, f.replace(content)...)
		} else if len(f.before) > 0 {
			plan.Steps = append(plan.Steps, f.replace(nil)...)
		}
	}
	for _, key := range []string{"Prolog", "Epilog"} {
		if path, _ := files.script(key); exists(path) {
			plan.Steps = append(plan.Steps, remove(path))
		}
	}
	return plan, nil
}
