package driverfiles

import (
	"testing"
	"time"
)

func TestAnEndlessMountTableIsReadOnlyToItsLimits(t *testing.T) {
	if table, err := readTable("/dev/zero", time.Now().Add(time.Hour)); err != nil || len(table) != maxTableBytes+4096 {
		t.Error(len(table), err)
	}
	if table, err := readTable("/dev/zero", time.Now()); err != nil || len(table) > 0 {
		t.Error(len(table), err)
	}
}
