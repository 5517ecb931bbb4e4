package driverfiles

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"accelgate/devices"
	"accelgate/internal/sys/environ"
)

const maxRequirement = 16 << 10

// hostDriver is what a requirement is checked against.
type hostDriver struct {
	driver  devices.Driver
	granted []devices.Device
	// ownCUDA is set when the image's own driver is used, which runs the image's CUDA.
	ownCUDA bool
}

// checkRequirements checks each NVIDIA_REQUIRE_* environment variable against the driver. Spaces mean "or"
// and commas mean "and": "cuda>=12.6 brand=tesla,driver>=535" is met by CUDA 12.6, or by a Tesla GPU with
// driver 535.
func checkRequirements(env []string, driver devices.Driver, granted []devices.Device, ownCUDA bool) error {
	if !slices.Contains([]string{"", "0", "false"}, strings.ToLower(strings.TrimSpace(environ.Get(env, "NVIDIA_DISABLE_REQUIRE")))) {
		return nil
	}
	const override = "set NVIDIA_DISABLE_REQUIRE=1 to start it anyway"
	seen := map[string]bool{}
	for _, variable := range slices.Backward(env) {
		name, value, _ := strings.Cut(variable, "=")
		// Jetson's variables share the prefix, but are not requirements.
		if seen[name] || !strings.HasPrefix(name, "NVIDIA_REQUIRE_") || strings.HasPrefix(name, "NVIDIA_REQUIRE_JETPACK") {
			continue
		}
		seen[name] = true
		met, err := hostDriver{driver, granted, ownCUDA}.meets(value)
		if err != nil {
			return fmt.Errorf("%.60q: %w; correct it, or %s", name, err, override)
		}
		if !met {
			return fmt.Errorf("the image needs %.60q (%.60q), but driver %s runs CUDA up to %s; "+
				"upgrade the driver, use an older image, or %s",
				strings.Fields(value)[0], name, driver.Version, driver.CUDA, override)
		}
	}
	return nil
}

func (h hostDriver) meets(requirement string) (bool, error) {
	if len(requirement) > maxRequirement {
		return false, fmt.Errorf("it is over %d KiB", maxRequirement>>10)
	}
	alternatives := strings.Fields(requirement)
	for _, alternative := range alternatives {
		met := true
		for condition := range strings.FieldsFuncSeq(strings.ToLower(alternative), func(r rune) bool { return r == ',' }) {
			holds, err := h.holds(condition)
			if err != nil {
				return false, err
			}
			met = met && holds
		}
		if met {
			return true, nil
		}
	}
	return len(alternatives) == 0, nil
}

// holds counts a condition as met if the host's value is unknown.
func (h hostDriver) holds(condition string) (bool, error) {
	malformed := fmt.Errorf("%.60q is not a condition such as cuda>=12.4 (on cuda, driver, arch or brand, with no spaces)", condition)
	at := strings.IndexAny(condition, "<>=!")
	if at < 0 {
		return false, malformed
	}
	subject, value := condition[:at], strings.TrimLeft(condition[at:], "<>=!")
	orders, known := map[string][]int{
		"=": {0}, "==": {0}, "!=": {-1, 1}, "<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1},
	}[condition[at:len(condition)-len(value)]]
	if known && subject == "brand" {
		return !slices.ContainsFunc(h.granted, func(d devices.Device) bool {
			return d.Vendor == "nvidia" && slices.Contains(brandsOf(d), value) != slices.Contains(orders, 0)
		}), nil
	}
	wanted, isVersion := parseVersion(value)
	text, isSubject := map[string]string{"cuda": h.driver.CUDA, "driver": h.driver.Version, "arch": ""}[subject]
	if !known || !isVersion || !isSubject {
		return false, malformed
	}
	actual, known := parseVersion(text)
	if !known || subject == "cuda" && h.ownCUDA {
		return true, nil
	}
	return slices.Contains(orders, slices.Compare(actual[:], wanted[:])), nil
}

// parseVersion reads up to four numbers separated by dots; the missing ones are 0.
func parseVersion(text string) (version [4]uint64, ok bool) {
	for i, part := range strings.SplitN(text, ".", len(version)) {
		var err error
		if version[i], err = strconv.ParseUint(part, 10, 32); err != nil {
			return version, false
		}
	}
	return version, true
}
