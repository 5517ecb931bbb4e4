package wrapper

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"accelgate/internal/text/printable"
)

// report puts a refusal where engines look for runc's: podman shows stderr,
// Docker and containerd the last error of the --log file.
func (c call) report(cause error) {
	message := "accelgate: " + printable.Text(cause.Error())
	fmt.Fprintln(os.Stderr, message)
	if c.log == "" {
		return
	}
	now := time.Now().UTC().Format(time.RFC3339)
	line := fmt.Appendf(nil, "time=%q level=error msg=%q", now, message)
	if c.jsonLog {
		line, _ = json.Marshal(map[string]string{"level": "error", "msg": message, "time": now}) // strings always encode
	}
	// With a full disk, stderr has to do.
	if log, err := os.OpenFile(c.log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
		defer log.Close()
		fmt.Fprintf(log, "%s\n", line)
	}
}
