package stress

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// The limit on data covers all private memory, resident or not, and so each thread's stack.
const capMemory = "export GOMAXPROCS=2; ulimit -d $((320 << 10)); "

// Each input is far past its limit, and far past the memory that the program may have.
func TestInputPastItsLimitIsRefusedWithinACapOnMemory(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, dir := testrig.NewHost(t, 1, 0), testrig.Dir(t)
		t.Setenv("PATH", strings.TrimSuffix(testrig.Program(t, "accelgate"), "/accelgate")+":"+os.Getenv("PATH"))
		const (
			huge   = "truncate -s 8G"
			doctor = "accelgate doctor --hadoop-conf ."
		)
		repeat := func(text string, times int) string {
			return fmt.Sprintf("yes '%s' | head -n %d | tr -d '\\n'", text, times)
		}
		for name, c := range map[string]struct{ script, says string }{
			"config":        {huge + " c; accelgate --config c list", "limit"},
			"nested config": {"{ printf a=; " + repeat("[", 200_000) + "; } >c; accelgate --config c list", "limit"},
			"dotted config": {repeat("a.", 100_000) + " >c; accelgate --config c list", "limit"},
			"import":        {huge + " container-executor.cfg; accelgate config import container-executor.cfg", "limit"},
			"request":       {"accelgate plan gpu=$(" + repeat("0,", 60_000) + ")0", "limit"},
			"range":         {"accelgate plan gpu=0-4000000000", "4095"},
			"qualifier":     {"accelgate plan gpu:1+model=$(" + repeat("x", 60_000) + ")", "256"},
			"env file":      {huge + " e; accelgate run --devices none --env-file e -- true", "limit"},
			"spec":          {huge + " config.json; accelgate-runtime create x", "limit"},
			"nested spec":   {repeat(`{"a":`, 2_000_000) + " >config.json; accelgate-runtime create x", "depth"},
			"state":         {"accelgate-hook prestart </dev/zero", "limit"},
			"Hadoop's XML":  {huge + " yarn-site.xml; " + doctor, "MiB"},
			"nested XML":    {"{ echo '<configuration>'; " + repeat("<a>", 2_000_000) + "; } >yarn-site.xml; " + doctor, "64"},
			"engine's file": {huge + " daemon.json; accelgate setup docker --dry-run --config-file daemon.json", "1 MiB"},
			"ledger":        {"mkdir -p " + host.StateDir + "; " + huge + " " + host.StateDir + "/leases; accelgate status", "64 MiB"},
			"a script's output": {
				`printf '#!/bin/sh\nexec yes\n' >s; chmod 755 s; printf 'state_dir="%s"\ndata_dir="%s"\n[discovery]\nproviders=["script"]\nscript="%s/s"' "$PWD" "$PWD" "$PWD" >c;` +
					"accelgate --config c plan gpu=0", "MiB",
			},
		} {
			t.Run(name, func(t *testing.T) {
				command := exec.Command("bash", "-c", capMemory+"cd $(mktemp -d -p .); "+c.script+" 2>&1")
				command.Dir = dir
				if result := testrig.Finish(t, command); result.Code < 1 || result.Code > 2 || !strings.Contains(result.Stdout, c.says) {
					t.Errorf("want a refusal with %q: exit %d: %.600s", c.says, result.Code, result.Stdout)
				}
			})
		}
	})
}
