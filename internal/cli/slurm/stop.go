package slurm

// A prolog that fails drains the node. So it stops a job through the controller, and then succeeds.
// The batch script already waits on the node by then, and starts unless the controller's message arrives first.
// PrologFlags=DeferBatch makes the controller keep the script until the prolog has ended.

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// messageTimeout is Slurm's default limit for the delivery of a message.
const messageTimeout = 10 * time.Second

// CanDeferBatch reports whether the installed Slurm knows that flag. One older than 22.05 would not start with it.
func CanDeferBatch(ctx context.Context) bool {
	printed, err := ask(ctx, "slurmd", "-V")
	var name string
	var year int
	_, unread := fmt.Sscanf(strings.TrimSpace(printed), "%s %d.", &name, &year)
	return err == nil && unread == nil && year >= 22
}

// cancel ends a job from its prolog.
func cancel(ctx context.Context, job string) error {
	if _, err := ask(ctx, "scancel", job); err != nil {
		return err
	}
	awaitDelivery(ctx)
	return nil
}

// requeue has a job start again later. It cancels one that cannot, such as an interactive job.
func requeue(ctx context.Context, job string) error {
	if _, err := ask(ctx, "scontrol", "requeue", job); err != nil {
		return cancel(ctx, job)
	}
	awaitDelivery(ctx)
	return nil
}

// awaitDelivery can only give the message time, because slurmd does not show that it has arrived.
func awaitDelivery(ctx context.Context) {
	settings, _ := ask(ctx, "scontrol", "show", "config") // with no answer, it waits
	if !regexp.MustCompile(`(?m)^PrologFlags *=.*DeferBatch`).MatchString(settings) {
		time.Sleep(messageTimeout)
	}
}
