package ocispec

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"pgregory.net/rapid"

	"accelgate/devices"
)

const plainSpec = `{"process":{"env":["A=1"]},"mounts":[{"destination":"/secret","type":"tmpfs"}],"annotations":{"a":"b"},
	"linux":{"devices":[{"path":"/dev/fuse","type":"c","major":10,"minor":229}],"resources":{"devices":[{"allow":false,"access":"rwm"}]}}}`

func newBundle(t *testing.T, spec string) string {
	dir := t.TempDir()
	if err := os.WriteFile(File(dir), []byte(spec), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func typed(t rapid.TB, dir string) (spec specs.Spec) {
	text, err := os.ReadFile(File(dir))
	must(t, err)
	must(t, json.Unmarshal(text, &spec))
	return spec
}

func drawPlan(t *rapid.T) (plan devices.Plan) {
	for _, minor := range rapid.SliceOfNDistinct(rapid.Uint32Range(0, 7), 0, 4, rapid.ID).Draw(t, "minors") {
		plan.Nodes = append(plan.Nodes, devices.Node{Path: "/dev/gpu" + string('0'+rune(minor)), Major: 195, Minor: minor})
	}
	for _, path := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"/secret", `/a "b"`, "/<c>"}), rapid.ID).Draw(t, "mounts") {
		plan.Mounts = append(plan.Mounts, devices.Mount{Source: "/host", Destination: path})
	}
	plan.Env = rapid.SliceOfN(rapid.SampledFrom([]string{"A=1", "B=\n"}), 0, 2).Draw(t, "env")
	return plan
}

func TestEachCreateStartsFromTheFirstSpec(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		dir := newBundle(outer, plainSpec)
		first := typed(t, dir)
		for range rapid.IntRange(1, 3).Draw(t, "creates") {
			plan := drawPlan(t)
			bundle, err := OpenBundle(dir)
			must(t, err)
			edits, err := bundle.EditsFor(plan)
			must(t, err)
			must(t, bundle.Save(edits))
			if linux := typed(t, dir).Linux; len(linux.Devices) != 1+len(plan.Nodes) ||
				len(linux.Resources.Devices) != 1+len(plan.Nodes) {
				t.Fatalf("%+v for %+v", linux, plan)
			}
		}
		bundle, err := OpenBundle(dir)
		must(t, err)
		must(t, bundle.Restore())
		if last := typed(t, dir); !reflect.DeepEqual(last, first) {
			t.Fatalf("%+v became %+v", first, last)
		}
		if files, _ := filepath.Glob(dir + "/*"); len(files) != 1 {
			t.Fatalf("left %q", files)
		}
	})
}

func TestAnImagesAnnotationRemovesNothing(t *testing.T) {
	for _, value := range []string{"1", "../config", `{\"mounts\":[{\"destination\":\"/secret\",\"type\":\"tmpfs\"}]}`} {
		dir := newBundle(t, strings.Replace(plainSpec, `"a":"b"`, `"accelgate.applied":"`+value+`"`, 1))
		if _, err := OpenBundle(dir); err == nil || !strings.Contains(err.Error(), appliedAnnotation) {
			t.Errorf("%s gave %v", value, err)
		}
	}
}

func TestAnotherDeviceAtANodesPathIsRefused(t *testing.T) {
	spec, err := Parse([]byte(plainSpec))
	must(t, err)
	err = spec.Apply(devices.Plan{Nodes: []devices.Node{{Path: "/dev/fuse", Major: 195}}})
	if err == nil || !strings.Contains(err.Error(), "10:229") {
		t.Errorf("got %v", err)
	}
}

func TestOversizedSpecIsRefused(t *testing.T) {
	if _, err := Read(newBundle(t, plainSpec+strings.Repeat(" ", maxSpecBytes))); err == nil ||
		!strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

// A runtime's reader ignores letter case and merges repeated keys, so an edit must land where it looks.
func FuzzApply(f *testing.F) {
	for _, seed := range []string{plainSpec, `{}`, `null`, `{"linux":null,"mounts":null}`,
		`{"LINUX":{"Resources":{"devices":[{"allow":false}]}}}`, `{"linux":{"Devices":[{"path":"/x"}]}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var before, after specs.Spec
		spec, err := Parse(raw)
		if err != nil || json.Unmarshal(raw, &before) != nil ||
			spec.Apply(devices.Plan{Nodes: []devices.Node{{Path: "/dev/gpu", Major: 195, Minor: 7}}}) != nil {
			return
		}
		must(t, json.Unmarshal(spec.Bytes(), &after))
		rules := after.Linux.Resources.Devices
		if last := rules[len(rules)-1]; !last.Allow || *last.Minor != 7 {
			t.Fatalf("our rule is not last in %s", spec.Bytes())
		}
		if old := before.Linux; old != nil && (len(after.Linux.Devices) < len(old.Devices) ||
			old.Resources != nil && len(old.Resources.Devices) > 0 && !reflect.DeepEqual(old.Resources.Devices, rules[:len(rules)-1])) {
			t.Fatalf("%s became %s", raw, spec.Bytes())
		}
	})
}
