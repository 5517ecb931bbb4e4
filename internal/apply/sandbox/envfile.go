package sandbox

import (
	"fmt"
	"os"
	"strings"

	"accelgate/internal/text/textfile"
)

const maxEnvFileBytes = 1 << 20

// readEnvFile reads the file with the caller's rights, or with root's if the caller is nil.
func readEnvFile(path string, caller *Caller) (env []string, err error) {
	var text string
	err = caller.as(func() error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		text, err = textfile.Decode(file, path, maxEnvFileBytes)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("--env-file: %w", err)
	}
	return parseEnv(path, text)
}

// parseEnv reads what env -0 prints, or else NAME=VALUE lines with comments, as Docker's --env-file does.
func parseEnv(path, text string) (env []string, err error) {
	separator := "\n"
	if strings.HasSuffix(text, "\x00") {
		separator = "\x00"
	} else {
		text = textfile.WithLF(text)
	}
	for number, line := range strings.Split(text, separator) {
		if separator == "\n" {
			line = strings.TrimLeft(line, " \t")
		}
		if line == "" || line[0] == '#' {
			continue
		}
		// The line is not quoted, because it may be part of a secret.
		name, value, ok := strings.Cut(line, "=")
		if separator == "\n" && len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1] {
			return nil, fmt.Errorf("--env-file %s:%d has its value in quotes, which would become part of it; "+
				"remove them, or write the file with env -0", path, number+1)
		}
		if !ok || name == "" || strings.ContainsAny(name, " \t") || strings.Contains(line, "\x00") {
			return nil, fmt.Errorf("--env-file %s:%d is not NAME=VALUE; fix that line, or write the file with env -0", path, number+1)
		}
		env = append(env, line)
	}
	return env, nil
}
