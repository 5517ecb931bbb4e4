package nvidia

import (
	"context"
	"errors"
	"fmt"

	"accelgate/devices"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/inventory/vendortool"
)

// An answer is what NVML or nvidia-smi says.
type answer struct {
	report
	// absence is the problem of a GPU that is not in the report.
	absence string
}

func answered(source string, found report) answer {
	return answer{found, fmt.Sprintf("it is on the PCI bus, but %s does not list it; %s", source, resetAdvice)}
}

// query returns the answers, and the failures to report. A source that hangs,
// or that the operator chose and that fails, answers with no GPU.
func (o Options) query(ctx context.Context, root sysfs.Root, installed installation) (answers []answer, failures []error) {
	library := installed.nvml()
	if o.NVML && library != "" {
		switch found, loaded, err := withNVML(ctx, library, queryNVML); {
		case err != nil && ctx.Err() != nil:
			return []answer{{absence: err.Error()}}, []error{err}
		case err != nil:
			failures = append(failures, err)
		case loaded:
			answers = append(answers, answered("NVML", found))
		}
	}
	fallback := o.SMIFallback && len(answers) == 0 && root.Exists(procDir)
	if !o.SMI && !fallback {
		return answers, failures
	}
	switch found, err := o.querySMI(ctx, library); {
	case err == nil:
		answers = append(answers, answered("nvidia-smi", found))
	case o.SMI || errors.Is(err, context.DeadlineExceeded):
		answers, failures = append(answers, answer{absence: err.Error()}), append(failures, err)
	}
	return answers, failures
}

func (o Options) smi() string {
	return vendortool.Locate(o.SMIPath, "nvidia-smi", sysfs.Root(o.DriverRoot))
}

func (o Options) querySMI(ctx context.Context, library string) (report, error) {
	var env []string
	if o.DriverRoot != "/" && o.SMIPath == "" && library != "" && vendortool.Vet(library) == nil {
		env = []string{"LD_PRELOAD=" + library} // the host's loader does not look below another root
	}
	output, failed := vendortool.Text(ctx, "discovery.nvidia_smi", o.smi(), env, "-q", "-x")
	found, err := parseSMI(output)
	switch {
	case err == nil: // one faulty GPU fails the program, which still reports the rest
		return found, nil
	case failed == nil:
		return report{}, fmt.Errorf("nvidia-smi: %w; check that %q -q -x works", err, o.smi())
	case output == "":
		return report{}, fmt.Errorf("nvidia-smi: %w", failed)
	}
	return report{}, fmt.Errorf("nvidia-smi: %w; %w", failed, err)
}

func (o Options) watchSMI() []devices.Watch {
	if program := o.smi(); program != "" {
		return []devices.Watch{{Path: program}}
	}
	return nil
}
