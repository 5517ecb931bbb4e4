package ocispec

import "cmp"

const hookProgram, cdiCommand, claimCommand = "accelgate-hook", "cdi", "claim"

// CDIHookArgs is the command line of the hook that each device in accelgate's CDI specs has.
// An engine copies it into the container's spec.
func CDIHookArgs(configPath, request string) []string {
	return []string{hookProgram, "--config", configPath, cdiCommand, request}
}

// CDIRequest recognises that command line, in a CDI spec or a container's spec, and returns its request.
func CDIRequest(args []string) (request string, ours bool) {
	if len(args) < 3 || args[0] != hookProgram || args[len(args)-2] != cdiCommand {
		return "", false
	}
	return args[len(args)-1], true
}

// ClaimHook is the hook that each device of a Kubernetes claim has.
type ClaimHook struct {
	// Lease is the key of the claim's lease, or empty for admin access.
	Lease, Request string
}

// noLease stands for the empty key, since some engines drop an empty argument.
const noLease = "monitor"

// Args is the hook's command line.
func (h ClaimHook) Args(configPath string) []string {
	return []string{hookProgram, "--config", configPath, claimCommand, cmp.Or(h.Lease, noLease), h.Request}
}

// ParseClaimHook recognises that command line.
func ParseClaimHook(args []string) (hook ClaimHook, ours bool) {
	if len(args) < 4 || args[0] != hookProgram || args[len(args)-3] != claimCommand {
		return hook, false
	}
	if hook = (ClaimHook{args[len(args)-2], args[len(args)-1]}); hook.Lease == noLease {
		hook.Lease = ""
	}
	return hook, true
}

// ClaimHooks lists the hooks of the container's claims.
func (s *Spec) ClaimHooks() (hooks []ClaimHook) {
	for _, given := range s.Hooks.CreateRuntime {
		if hook, ours := ParseClaimHook(given.Args); ours {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

// CDIRequests lists the requests of the container's CDI names.
func (s *Spec) CDIRequests() (requests []string) {
	for _, given := range s.Hooks.CreateRuntime {
		if request, ours := CDIRequest(given.Args); ours {
			requests = append(requests, request)
		}
	}
	return requests
}
