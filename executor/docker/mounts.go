package docker

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"accelgate/executor/internal/assign"
)

type mount struct {
	source      string // a path, or the name of a volume
	target      string
	writable    bool
	propagation string
}

// mounts reads the command's SOURCE:TARGET:MODE list. An image that is not trusted gets none.
func (r runCommand) mounts() ([]mount, error) {
	if trusted := r.needTrust("mounts") == nil; !trusted {
		return nil, nil
	}
	var mounts []mount
	for _, text := range r.list("mounts") {
		if checkPattern("mount", text, mountPattern) != nil {
			return nil, fmt.Errorf("mount %.200q is not SOURCE:/TARGET:ro or SOURCE:/TARGET:rw; "+
				"a path cannot contain a comma or a colon", text)
		}
		parts := strings.Split(text, ":")
		mode, propagation, _ := strings.Cut(parts[2], "+")
		if !r.on("privileged") {
			// With shared propagation, the job's other mounts below this one would appear on the host, over anyone's files.
			propagation = strings.Replace(propagation, "shared", "slave", 1)
		}
		m := mount{source: parts[0], target: parts[1], writable: mode == "rw", propagation: propagation}
		if err := assign.CheckMountTarget(m.target); err != nil {
			return nil, err
		}
		if m.isVolume() {
			if err := checkPattern("mount source", m.source, wordPattern); err != nil {
				return nil, err
			}
		}
		if !slices.Contains(mounts, m) {
			mounts = append(mounts, m)
		}
	}
	return mounts, nil
}

func (m mount) isVolume() bool { return !path.IsAbs(m.source) }

func (m mount) covers(target string) bool {
	return strings.HasPrefix(target+"/", strings.TrimSuffix(path.Clean(m.target), "/")+"/")
}

// option is docker's argument for the mount. A path goes by --mount,
// since --volume would make an empty directory of a source that dockerd cannot see.
func (m mount) option() string {
	if m.isVolume() {
		if m.writable {
			return "--volume=" + m.source + ":" + m.target + ":rw"
		}
		return "--volume=" + m.source + ":" + m.target + ":ro"
	}
	option := "--mount=type=bind," + csvField("source="+m.source) + "," + csvField("target="+m.target)
	if !m.writable {
		option += ",readonly"
	}
	if m.propagation != "" {
		option += ",bind-propagation=" + m.propagation
	}
	return option
}

// csvField quotes one field of --mount, which docker reads as a line of CSV.
func csvField(text string) string {
	if !strings.ContainsAny(text, "\",\r\n") {
		return text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}
