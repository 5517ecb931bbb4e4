package executor_test

import (
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// TestTrafficControl shapes the loopback of the test's own network namespace.
func TestTrafficControl(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		n.configure("feature.tc.enabled=1\n")
		tc := func(option, batch string) testrig.Result { return n.call(option, n.private("batch", batch)) }
		wantExit(t, tc("--tc-modify-state", "qdisc add dev lo root handle 42: htb default 2\n"+
			"class add dev lo parent 42:0 classid 42:1 htb rate 100mbit ceil 100mbit\n"), 0)
		for i, scheme := range [][]string{nil, {"--http"}} {
			j := n.job("true")
			j.scheme = scheme
			j.traffic = []string{n.private("launch", "class add dev lo parent 42:1 classid 42:"+"45"[i:i+1]+" htb rate 5mbit ceil 9mbit\n")}
			wantExit(t, j.run(), 0)
		}
		state := tc("--tc-read-state", "qdisc show dev lo\nfilter show dev lo\nclass show dev lo\n").Must(t)
		stats := tc("--tc-read-stats", "class show dev lo\n").Must(t)
		if !strings.HasPrefix(state, "qdisc htb 42: root") || !strings.Contains(state, "class htb 42:4 ") ||
			!strings.Contains(state, "class htb 42:5 ") || strings.Contains(state, "Sent") || !strings.Contains(stats, "Sent 0 bytes") {
			t.Errorf("state:\n%s\nstats:\n%s", state, stats)
		}

		for _, batch := range []string{"exec bpf graft x", "filter add dev lo bpf obj /x", "qdisc add dev lo \\\n root"} {
			wantExit(t, tc("--tc-modify-state", batch), 28, "line 1")
		}
		wantExit(t, tc("--tc-read-state", "qdisc del dev lo parent root"), 28, "line 1")
		wantExit(t, tc("--tc-modify-state", "class del dev lo classid 42:99"), 28, "tc on")
		wantExit(t, tc("--tc-read-state", strings.Repeat("\n", 1<<20+1)), 28, "limit")
		wantExit(t, n.call("--tc-read-state", n.write(n.dir+"/roots", "class show dev lo", 0)), 28, "permission denied")
		wantExit(t, tc("--tc-modify-state", "qdisc del dev lo parent root"), 0)
	})
}
