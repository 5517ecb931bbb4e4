package wrapper

import (
	"cmp"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/config"
	"accelgate/internal/text/textfile"
)

const maxSalvageBytes = 1 << 20

// salvage reads only runtime.path from a file that config.Load refused: a typo
// in another key must not keep running containers from being stopped. ok is
// false if the file might name a runtime that cannot be made out.
func salvage(path string) (cfg *config.Config, ok bool) {
	text, err := textfile.Read(cmp.Or(path, config.DefaultPath), maxSalvageBytes)
	if err != nil {
		return nil, false
	}
	var file struct{ Runtime config.Runtime }
	meta, err := toml.Decode(text, &file)
	if err != nil {
		meta, err = toml.Decode(runtimeLines(text), &file)
	}
	for _, key := range meta.Undecoded() {
		if strings.EqualFold(key[0], "runtime") {
			return nil, false
		}
	}
	cfg = config.Default()
	cfg.Runtime.Path = strings.TrimSpace(file.Runtime.Path)
	return cfg, err == nil
}

// runtimeLines keeps what may belong to the [runtime] table, of a text that is not TOML as a whole.
func runtimeLines(text string) string {
	var kept strings.Builder
	inside := false
	for line := range strings.Lines(text) {
		name, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(line)), "#")
		name, _, _ = strings.Cut(name, "=")
		if strings.HasPrefix(name, "[") {
			inside = strings.Contains(name, "runtime")
		}
		if inside || strings.Contains(name, "runtime") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
