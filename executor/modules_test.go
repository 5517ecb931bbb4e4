package executor

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"accelgate/executor/internal/assign"
)

// A rule that is accepted means the device that it spells.
func FuzzDeviceRule(f *testing.F) {
	for _, seed := range []string{"c-243:0-rwm", "b-8:016-r", "c-4096:0-rwm", "c-1:1048576-rwm", "a-*:*-rwm", "c-+1:2-r", "c--1:2-r", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		node, err := parseRule(text)
		if err != nil {
			return
		}
		spelt := regexp.MustCompile(fmt.Sprintf(`^%s-0*%d:0*%d-[rwm]*$`, node.Type(), node.Major, node.Minor))
		if !spelt.MatchString(text) || node.Major >= 1<<assign.MajorBits || node.Minor >= 1<<assign.MinorBits {
			t.Errorf("%q was read as %s", text, strings.TrimSuffix(node.Rule(), " rw"))
		}
	})
}
