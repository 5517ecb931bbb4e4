package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"accelgate/internal/text/textfile"
)

const maxStateBytes = 4 << 20

// state is what a runtime tells a hook.
type state struct {
	ID     string
	Pid    int
	Bundle string
}

func readState(stdin io.Reader) (s state, err error) {
	text, err := textfile.ReadAll(stdin, "it", maxStateBytes)
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if err == nil && (s.ID == "" || !filepath.IsAbs(s.Bundle)) {
		err = errors.New(`it needs an "id", and a "bundle" that is a full path`)
	}
	if err != nil {
		return s, fmt.Errorf("the container's state on stdin: %w; have runc or crun call this program as a hook", err)
	}
	return s, nil
}
