// Package configview lists the settings in force, and where each came from.
package configview

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/config"
)

// A Setting is one key's value. One that no file sets has no File.
type Setting struct {
	// Key is dotted; that of the first [[device]] table's kind is device.0.kind.
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
	File  string          `json:"file"`
	Line  int             `json:"line,omitempty"`

	header, name, literal string
	// follows names the key that a default is derived from.
	follows string
}

// A View is every setting, in the order of a file.
type View struct {
	Settings []Setting `json:"settings"`
}

// Of lists cfg's settings. hadoop, unless nil, is the file that the executor reads in place of [executor].
func Of(cfg *config.Config, hadoop *config.ExecutorCfg) (View, error) {
	var view View
	effective := *cfg
	normalized, err := cfg.StaticDevices()
	if err != nil {
		return View{}, err
	}
	effective.Devices = slices.Clone(cfg.Devices)
	for i, device := range normalized {
		table := &effective.Devices[i]
		table.Kind, table.ID, table.Name = device.Kind, device.ID, device.Name
		table.Vendor, table.Model, table.PCI = device.Vendor, device.Model, device.PCI
	}
	if hadoop != nil {
		effective.Executor = hadoop.Executor
	}
	if err := view.addTable("", "", reflect.ValueOf(effective)); err != nil {
		return View{}, err
	}
	for i := range view.Settings {
		setting := &view.Settings[i]
		name, isExecutors := strings.CutPrefix(setting.Key, "executor.")
		switch {
		case strings.HasPrefix(setting.Key, "device."):
			setting.File = cfg.Path()
		case cfg.Defines(setting.Key):
			setting.File, setting.Line = cfg.Path(), cfg.Line(setting.Key)
		case isExecutors && hadoop != nil && hadoop.Lines[name] > 0:
			setting.File, setting.Line = hadoop.Path, hadoop.Lines[name]
		default:
			from := map[string]string{"data_dir": "state_dir", "discovery.driver_root": "discovery.root"}[setting.Key]
			if from != "" && cfg.Defines(from) {
				setting.follows = from
			}
		}
	}
	return view, nil
}

// addTable relies on a struct's values being declared before its tables, as TOML wants them written.
func (v *View) addTable(prefix, header string, table reflect.Value) error {
	for field, value := range table.Fields() {
		name := field.Tag.Get("toml")
		var err error
		switch {
		case name == "":
		case field.Type.Kind() == reflect.Struct && field.Type != reflect.TypeFor[config.Duration]():
			err = v.addTable(prefix+name+".", "["+prefix+name+"]", value)
		case field.Type == reflect.TypeFor[[]config.StaticDevice]():
			for i := 0; i < value.Len() && err == nil; i++ {
				err = v.addTable(fmt.Sprintf("%s.%d.", name, i), "[["+name+"]]", value.Index(i))
			}
		case strings.HasPrefix(header, "[[") && value.IsZero():
		default:
			err = v.add(Setting{Key: prefix + name, header: header, name: name}, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *View) add(setting Setting, value reflect.Value) (err error) {
	if value.Kind() == reflect.Slice && value.IsNil() {
		value = reflect.MakeSlice(value.Type(), 0, 0)
	}
	if setting.Value, err = json.Marshal(value.Interface()); err != nil {
		return err
	}
	literal, err := toml.Marshal(value.Interface())
	if duration, is := value.Interface().(config.Duration); is {
		literal, err = toml.Marshal(duration.String())
	}
	setting.literal = string(literal)
	v.Settings = append(v.Settings, setting)
	return err
}

// Print writes the settings as a config file, each with its origin as a comment.
func (v View) Print(out io.Writer) error {
	const commentColumn = 44
	var text strings.Builder
	open := ""
	for _, setting := range v.Settings {
		if table := strings.TrimSuffix(setting.Key, setting.name); table != open {
			open = table
			text.WriteString("\n" + setting.header + "\n")
		}
		fmt.Fprintf(&text, "%-*s # %s\n", commentColumn, setting.name+" = "+setting.literal, setting.origin())
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (s Setting) origin() string {
	// Quoting keeps a line end in a file's name from ending the comment.
	file := strings.Trim(fmt.Sprintf("%q", s.File), `"`)
	switch {
	case s.follows != "":
		return "default, from " + s.follows
	case s.File == "":
		return "default"
	case s.Line == 0:
		return file
	}
	return fmt.Sprintf("%s:%d", file, s.Line)
}
