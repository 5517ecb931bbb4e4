package executor_test

import (
	"os"
	"testing"

	"accelgate/internal/testrig"
)

func TestFilesPastTheirLimitAreRefusedWithinACapOnMemory(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		const capped, size = "ulimit -d 131072", 8 << 30
		n.configure("feature.tc.enabled=true\nfeature.docker.enabled=true\nfeature.runc.enabled=true\nfeature.terminal.enabled=true")
		huge := n.private("huge", "")
		testrig.Check(t, os.Truncate(huge, size))
		for option, code := range map[string]int{"--tc-modify-state": 28, "--run-docker": 31, "--run-runc-container": 31, "--exec-container": 31} {
			wantExit(t, testrig.Finish(t, n.after(capped, option, huge)), code, "limit")
		}
		testrig.Check(t, os.Truncate(n.cfg, size))
		wantExit(t, testrig.Finish(t, n.after(capped, "--checksetup")), 24, "limit")
	})
}
