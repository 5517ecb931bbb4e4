package lease

import (
	"strings"
)

// OwnerKey is the annotation, or the engine's label, that declares whose a container is.
const OwnerKey = "accelgate.owner"

// AccountName is the form in which two names of an owner are compared.
func AccountName(name string) string {
	if name = plain(strings.TrimSpace(name), maxLabel); name == "0" {
		return "root"
	}
	return name
}
