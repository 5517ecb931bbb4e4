package testrig

import (
	"encoding/json"
	"testing"
)

// Integration starts containers with no engine above it: a runtime that calls the hook, or the wrapper.
type Integration struct {
	Runtime
	Hooked bool
	host   *Host
}

// ByHook is "runc", "runc-current" or "crun" with the hook in each bundle.
func (h *Host) ByHook(t testing.TB, runtime string) Integration {
	t.Helper()
	return Integration{Runtime: NewRuntime(t, runtime), Hooked: true, host: h}
}

// ByWrapper is the wrapper, which calls the host's Runtime.
func (h *Host) ByWrapper(t testing.TB) Integration {
	t.Helper()
	return Integration{Runtime: Wrapper(t), host: h}
}

// EachIntegration runs body as the subtests "hook" and "wrapper", on Debian's runc.
func (h *Host) EachIntegration(t *testing.T, body func(t *testing.T, way Integration)) {
	t.Helper()
	t.Run("hook", func(t *testing.T) { body(t, h.ByHook(t, "runc")) })
	t.Run("wrapper", func(t *testing.T) { body(t, h.ByWrapper(t)) })
}

// Bundle describes a container that uses this integration and makes the request, unless that is "".
func (w Integration) Bundle(t testing.TB, rootfs, request string, command ...string) *Bundle {
	t.Helper()
	bundle := NewBundle(t, rootfs, command...)
	if request != "" {
		bundle.Setenv("ACCELGATE_DEVICES=" + request)
	}
	if w.Hooked {
		bundle.AddHook(t, w.host)
	}
	return bundle
}

// Lease is one lease as `accelgate status --json` shows it.
type Lease struct {
	Container string
	Type      string
	Name      string
	Namespace string
	Pod       string
	Owner     string
	Exclusive bool
	Devices   []struct {
		Kind  string
		Index int
	}
}

// Leases lists the live leases.
func (h *Host) Leases(t testing.TB) []Lease {
	t.Helper()
	var status struct{ Leases []Lease }
	Check(t, json.Unmarshal([]byte(h.Accelgate(t, "status", "--json").Must(t)), &status))
	return status.Leases
}

// CheckNoLeases fails the test if any lease is alive.
func (h *Host) CheckNoLeases(t testing.TB) {
	t.Helper()
	if leases := h.Leases(t); len(leases) > 0 {
		t.Errorf("leases are left: %+v", leases)
	}
}
