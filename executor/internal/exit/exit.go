// Package exit holds the exit codes of Hadoop's container-executor, which the NodeManager acts on.
package exit

import (
	"errors"
	"fmt"
)

// Code is an exit status of the executor.
type Code int

// The numbers are Hadoop's. BadProgram and BadConfig mark the whole node unhealthy.
const (
	Arguments       Code = 1
	UnknownCommand  Code = 3
	BadLocalDirs    Code = 5
	IdentityChange  Code = 6
	CannotRun       Code = 7
	CannotSignal    Code = 8
	NoSuchProcess   Code = 9
	SysfsSync       Code = 18
	UserSetup       Code = 20
	NothingToDelete Code = 21
	BadProgram      Code = 22
	BadConfig       Code = 24
	PidFile         Code = 26
	CgroupWrite     Code = 27
	TrafficControl  Code = 28
	Docker          Code = 29
	OpenCommandFile Code = 30
	ReadCommandFile Code = 31
	FeatureOff      Code = 32
	ScriptCopy      Code = 33
	TokensCopy      Code = 34
	WorkDirs        Code = 35
	LogDirs         Code = 36
	TmpDirs         Code = 37
	BadID           Code = 43
	Terminal        Code = 44
	KeystoreCopy    Code = 45
	TruststoreCopy  Code = 46
	RuncSetup       Code = 76
	RuncRun         Code = 77
	RuncReap        Code = 78
	Failure         Code = 255 // Hadoop's -1: refused users, modules, deletion
	jobFailed       Code = 1
)

// Error makes a bare Code an error that exits with no message, as after a job's own failure.
func (c Code) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

type failure struct {
	code  Code
	cause error
}

func (f *failure) Error() string { return f.cause.Error() }
func (f *failure) Unwrap() error { return f.cause }

// Errorf makes an error that ends the executor with c.
func (c Code) Errorf(format string, args ...any) error {
	return &failure{c, fmt.Errorf(format, args...)}
}

// Wrap gives err the code c, unless it is nil or already has one.
func (c Code) Wrap(err error) error {
	if _, coded := errors.AsType[*failure](err); coded || err == nil {
		return err
	}
	return &failure{c, err}
}

// Of returns the status to exit with after err, and whether to print err.
func Of(err error) (code Code, report bool) {
	if err == nil {
		return 0, false
	}
	if f, ok := errors.AsType[*failure](err); ok {
		return f.code, true
	}
	if code, ok := errors.AsType[Code](err); ok {
		return code, false
	}
	return Failure, true
}

// Job turns the status of a job or localizer into the executor's result.
// A tenant must not be able to exit with a code that takes the node down.
func Job(status int) error {
	switch code := Code(status); code {
	case 0:
		return nil
	case BadProgram, BadConfig:
		return jobFailed.Errorf("the job exited with code %d; reporting 1, since the NodeManager would take %d for a broken node",
			status, status)
	default:
		return code
	}
}
