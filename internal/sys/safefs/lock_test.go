package safefs

import (
	"strings"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

func TestAWaitThatWasGivenUpKeepsNoLock(t *testing.T) {
	path := t.TempDir() + "/lock"
	first, err := LockPath(path, time.Minute)
	testrig.Check(t, err)
	if _, err := LockPath(path, time.Millisecond); err == nil || !strings.Contains(err.Error(), "kept it locked") {
		t.Fatalf("a second holder: %v", err)
	}
	testrig.Check(t, first.Close())
	next, err := LockPath(path, time.Minute)
	testrig.Check(t, err)
	testrig.Check(t, next.Close())
}
