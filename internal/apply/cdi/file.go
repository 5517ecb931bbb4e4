package cdi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	specs "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/devices"
	"accelgate/internal/sys/safefs"
)

// DefaultDir is where engines look for specs that last until a reboot.
const DefaultDir = "/run/cdi/"

// Write puts the specs in a directory, or else the first in the named file and
// the next beside it, and returns their paths. It removes a file that it once
// wrote for a kind that is now gone.
func Write(all []specs.Spec, vendor, output string) (written []string, err error) {
	info, err := os.Stat(output)
	isDirectory := strings.HasSuffix(output, "/") || err == nil && info.IsDir()
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is not a file or directory; to print the specs, use --output -", output)
	}
	pathFor := func(kind string) string {
		switch extension := filepath.Ext(output); {
		case isDirectory:
			return filepath.Join(output, fileStem(vendor)+"-"+kind+".json")
		case len(all) == 0 && kind == string(devices.Kinds()[0]), len(all) > 0 && all[0].Kind == vendor+"/"+kind:
			return output
		default:
			return strings.TrimSuffix(output, extension) + "-" + kind + extension
		}
	}
	for _, kind := range devices.Kinds() {
		path := pathFor(string(kind))
		at := slices.IndexFunc(all, func(s specs.Spec) bool { return s.Kind == vendor+"/"+string(kind) })
		if at < 0 {
			if err := removeOurs(path); err != nil {
				return written, err
			}
			continue
		}
		if err := writeSpec(path, all[at]); err != nil {
			return written, err
		}
		written = append(written, path)
	}
	return written, nil
}

// fileStem begins with our name whatever the vendor, so that no other tool's file is replaced.
func fileStem(vendor string) string {
	if vendor == DefaultVendor {
		return vendor
	}
	return DefaultVendor + "-" + vendor
}

func writeSpec(path string, spec specs.Spec) error {
	text, err := json.MarshalIndent(spec, "", "  ") // JSON is YAML too
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = safefs.WriteFileDurable(path, append(text, '\n'), 0o644)
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run this as root, or name another place with --output", err)
	}
	return err
}

func removeOurs(path string) error {
	var spec specs.Spec
	if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, &spec) == nil && IsOurs(spec) {
		return os.Remove(path)
	}
	return nil
}
