package exit

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestTheInnermostCodeDecides(t *testing.T) {
	for _, test := range []struct {
		err    error
		code   Code
		report bool
	}{
		{nil, 0, false},
		{PidFile.Wrap(nil), 0, false},
		{errors.New("no code"), 255, true},
		{Docker.Wrap(fmt.Errorf("context: %w", PidFile.Wrap(fs.ErrPermission))), 26, true},
		{errors.Join(errors.New("no code"), LogDirs.Errorf("full")), 36, true},
		{Code(3), 3, false},
	} {
		if code, report := Of(test.err); code != test.code || report != test.report {
			t.Errorf("%v: got %d, %v; want %d, %v", test.err, code, report, test.code, test.report)
		}
	}
	if err := PidFile.Wrap(fs.ErrPermission); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("%v has lost its cause", err)
	}
}

// The NodeManager marks the node unhealthy after 22 and 24.
func TestNoJobCanMarkTheNodeUnhealthy(t *testing.T) {
	for status := range 256 {
		want, explained := status, status == 22 || status == 24
		if explained {
			want = 1
		}
		if code, report := Of(Job(status)); int(code) != want || report != explained {
			t.Errorf("a job's %d gives %d, %v; want %d, %v", status, code, report, want, explained)
		}
	}
}
