package job

import (
	"strings"
	"unicode"

	"accelgate/executor/internal/exit"
	"accelgate/internal/sys/safefs"
)

const maxNameBytes = 255

// CheckContainerID accepts container_[eEPOCH_]CLUSTER_APP_ATTEMPT_NUMBER.
func CheckContainerID(id string) error {
	if !isID(id, "container_", 4) && !isID(id, "container_e", 5) {
		return exit.BadID.Errorf("%.300q is not a container id, such as container_1700000000000_0001_01_000001", id)
	}
	return nil
}

// CheckAppID accepts application_CLUSTER_NUMBER.
func CheckAppID(id string) error {
	if !isID(id, "application_", 2) {
		return exit.BadID.Errorf("%.300q is not an application id, such as application_1700000000000_0001", id)
	}
	return nil
}

// CheckUserName accepts a name that is safe as a directory name, on a line of output and as an argument.
func CheckUserName(name string) error {
	if safefs.CheckName(name) != nil || len(name) > maxNameBytes || name[0] == '-' ||
		strings.ContainsFunc(name, unicode.IsControl) {
		return exit.Failure.Errorf("%.300q is not a user name", name)
	}
	return nil
}

func isID(id, prefix string, parts int) bool {
	rest, ok := strings.CutPrefix(id, prefix)
	if !ok || len(id) > maxNameBytes {
		return false
	}
	for part := range strings.SplitSeq(rest, "_") {
		if part == "" || strings.Trim(part, "0123456789") != "" {
			return false
		}
		parts--
	}
	return parts == 0
}
