package ocispec

const hookProgram, cdiCommand = "accelgate-hook", "cdi"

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
