package config

import (
	"fmt"
	"slices"
	"strings"

	"accelgate/devices"
)

func (c *Config) checkAllocation() error {
	if _, err := parseDeviceList(c.Allocation.Reserved); err != nil {
		return c.errorAt("allocation.reserved", err)
	}
	if _, err := parseLimits(c.Allocation.MaxPerUser); err != nil {
		return c.errorAt("allocation.max_per_user", err)
	}
	return nil
}

// ReservedDevices is allocation.reserved, parsed.
func (c *Config) ReservedDevices() devices.Request {
	reserved, _ := parseDeviceList(c.Allocation.Reserved) // Load has checked it
	return reserved
}

// UserLimits is allocation.max_per_user, parsed: a count for each kind that has a limit.
func (c *Config) UserLimits() devices.Request {
	limits, _ := parseLimits(c.Allocation.MaxPerUser) // Load has checked it
	return limits
}

func parseLimits(text string) (devices.Request, error) {
	limits, err := devices.ParseRequest(text)
	// The parser drops gpu=none, which would then mean no limit instead of no GPU.
	if err != nil || strings.Contains(text, "=") || slices.ContainsFunc(limits, isQualified) {
		return nil, fmt.Errorf(`%.60q is not a limit; write one count of 1 or more for each kind, such as "gpu:4" or "gpu:4,fpga:1"`, text)
	}
	return limits, nil
}

func isQualified(item devices.Item) bool { return item.Qualifiers != devices.Qualifiers{} }
