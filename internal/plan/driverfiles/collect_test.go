package driverfiles

import "testing"

func TestAnEndlessMountTableIsReadOnlyToItsLimit(t *testing.T) {
	if table, err := readTable("/dev/zero"); err != nil || len(table) != maxTableBytes+1 {
		t.Error(len(table), err)
	}
}
