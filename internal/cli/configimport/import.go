// Package configimport rewrites the settings of Hadoop's container-executor and
// of NVIDIA's container toolkit as accelgate's TOML.
package configimport

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/config"
	"accelgate/internal/text/textfile"
)

const maxBytes = 1 << 20

// A Result is a config file's text, and what that text does not carry over.
type Result struct {
	TOML string
	// LeftOut has a line for each setting, led by its file and line. TOML has them as comments.
	LeftOut []string
}

// A setting is one line of the result, and the line that it came from.
type setting struct {
	// key is dotted, with its table.
	key, literal string
	line         int
	was          string
}

type omission struct {
	line   int
	reason string
}

// imported is what one file translates to.
type imported struct {
	// table is written even when no setting is in it.
	table    string
	settings []setting
	leftOut  []omission
}

// Files imports a container-executor.cfg, NVIDIA's config.toml, or one of each.
func Files(paths ...string) (Result, error) {
	var result Result
	seen := map[bool]string{}
	for _, path := range paths {
		text, err := textfile.Read(path, maxBytes)
		if err != nil {
			return Result{}, err
		}
		nvidia, read := isNVIDIA(path, text), importExecutor
		if other, again := seen[nvidia]; again {
			return Result{}, fmt.Errorf("%q and %q set the same keys; import one of them", other, path)
		}
		if seen[nvidia] = path; nvidia {
			read = importNVIDIA
		}
		file, err := read(path, text)
		if err != nil {
			return Result{}, err
		}
		result.add(path, file)
	}
	if _, err := config.Parse("the result", result.TOML); err != nil {
		return Result{}, fmt.Errorf("%s holds a value that accelgate cannot use: %w", strings.Join(paths, " or "), err)
	}
	return result, nil
}

// isNVIDIA goes by the name, and for a name that says nothing, such as /dev/stdin, by the keys.
func isNVIDIA(path, text string) bool {
	switch name := strings.ToLower(filepath.Base(path)); {
	case strings.Contains(name, ".cfg"):
		return false
	case strings.Contains(name, ".toml"):
		return true
	}
	return slices.ContainsFunc([]string{"[nvidia-c", "accept-nvidia-", "disable-require"}, func(mark string) bool {
		return strings.Contains(text, mark)
	})
}

func (r *Result) add(path string, file imported) {
	var text strings.Builder
	if r.TOML != "" {
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, "# Imported from %q.\n", path)
	if len(file.leftOut) > 0 {
		text.WriteString("#\n# Left out:\n")
	}
	slices.SortStableFunc(file.leftOut, func(a, b omission) int { return cmp.Compare(a.line, b.line) })
	for _, omission := range file.leftOut {
		fmt.Fprintf(&text, "#   line %d: %s\n", omission.line, omission.reason)
		r.LeftOut = append(r.LeftOut, fmt.Sprintf("%s:%d: %s", path, omission.line, omission.reason))
	}
	open := file.table
	fmt.Fprintf(&text, "\n[%s]\n", open)
	for _, setting := range file.settings {
		dot := strings.LastIndex(setting.key, ".")
		if table := setting.key[:dot]; table != open {
			open = table
			fmt.Fprintf(&text, "\n[%s]\n", open)
		}
		fmt.Fprintf(&text, "%s = %s  # line %d: %s\n", setting.key[dot+1:], setting.literal, setting.line, setting.was)
	}
	r.TOML += text.String()
}
