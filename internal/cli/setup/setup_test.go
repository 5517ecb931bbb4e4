package setup

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	texttemplate "text/template"

	"accelgate/internal/apply/cdi"
	"accelgate/internal/cli/setup/document"
	"accelgate/internal/testrig"
)

const (
	daemonJSON     = "etc/docker/daemon.json"
	containerdTOML = "etc/containerd/config.toml"
	v2Runtimes     = `plugins."io.containerd.grpc.v1.cri".containerd.runtimes`
	v3Runtimes     = `plugins."io.containerd.cri.v1.runtime".containerd.runtimes`
)

// newHost has every container engine, and the given files.
func newHost(t *testing.T, files map[string]string) Host {
	t.Helper()
	root := t.TempDir()
	for _, program := range []string{wrapperName, hookName, "dockerd", "containerd", "crio", "podman"} {
		testrig.WriteFile(t, filepath.Join(root, "usr/bin", program), "", 0o755)
	}
	for path, text := range files {
		testrig.WriteFile(t, filepath.Join(root, path), text, 0o640)
	}
	return Host{Root: root, Programs: root + "/usr/bin"}
}

// snapshot maps each file and link to its mode and content.
func snapshot(t *testing.T, h Host) map[string]string {
	t.Helper()
	files := map[string]string{}
	testrig.Check(t, filepath.WalkDir(h.Root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files[strings.TrimPrefix(path, h.Root+"/")] = info.Mode().String() + " " + testrig.ReadFile(t, path)
		}
		return err
	}))
	return files
}

func apply(t *testing.T, planner func(Engine, Options) (Plan, error), engine Engine, options Options) Plan {
	t.Helper()
	plan, err := planner(engine, options)
	testrig.Check(t, err)
	for _, step := range plan.Steps {
		testrig.Check(t, step.Apply())
	}
	return plan
}

func wantText(t *testing.T, h Host, path string, parts ...string) {
	t.Helper()
	text := strings.ReplaceAll(testrig.ReadFile(t, h.path(path)), h.Root, "")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", path, part, text)
		}
	}
}

func TestConfigureIsIdempotentAndUndoGivesTheSameBytes(t *testing.T) {
	for name, c := range map[string]struct {
		engine Engine
		files  map[string]string
	}{
		"docker absent":      {Docker, nil},
		"docker empty":       {Docker, map[string]string{daemonJSON: ""}},
		"docker {}":          {Docker, map[string]string{daemonJSON: "{ }\n"}},
		"docker no runtimes": {Docker, map[string]string{daemonJSON: "{\"runtimes\": {},\r\n\"debug\": true}"}},
		"docker nvidia":      {Docker, map[string]string{daemonJSON: `{"default-runtime":"nvidia","runtimes":{"nvidia":{"path":"\/nvidia-container-runtime"}}}`}},
		"containerd absent":  {Containerd, nil},
		"containerd comment": {Containerd, map[string]string{containerdTOML: "# nothing yet"}},
		"containerd 1":       {Containerd, map[string]string{containerdTOML: "oom_score = 0\n"}},
		"containerd 2":       {Containerd, map[string]string{containerdTOML: "version = 2\r\n[" + v2Runtimes + ".runc.options]\r\nSystemdCgroup = true"}},
		"containerd 3":       {Containerd, map[string]string{containerdTOML: "version = 3\nimports = ['conf.d/*.toml']\n"}},
		"crio":               {CRIO, map[string]string{"etc/crio/crio.conf.d/10-crio.conf": "[crio.runtime]\ndefault_runtime = 'crun'\n"}},
		"podman":             {Podman, map[string]string{"etc/containers/containers.conf": "[engine]\nruntime = 'crun'\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, c.files)
			before := snapshot(t, h)
			for _, options := range []Options{{}, {Default: true}, {As: "nvidia", Default: true}} {
				apply(t, h.Configure, c.engine, options)
				if again := apply(t, h.Configure, c.engine, options); len(again.Steps) > 0 {
					t.Errorf("a second run changes more: %s", again.Steps[0].Change)
				}
			}
			if found := h.inspect(c.engine); found.Default != "nvidia" || !found.Uses(Accelgate) || found.Uses(NVIDIA) {
				t.Errorf("configured as %+v", found)
			}
			apply(t, h.Undo, c.engine, Options{})
			if after := snapshot(t, h); !maps.Equal(after, before) {
				t.Errorf("got %q\nwant %q", after, before)
			}
		})
	}
}

func TestUndoKeepsLaterEdits(t *testing.T) {
	for engine, c := range map[Engine]struct{ path, text, old, edit string }{
		Docker:     {daemonJSON, "{\n  \"debug\": false,\n  \"default-runtime\": \"runc\"\n}\n", "false", "true"},
		Containerd: {containerdTOML, "version = 2\n# old words\n", "old words", "new words"},
	} {
		h := newHost(t, map[string]string{c.path: c.text})
		apply(t, h.Configure, engine, Options{Default: true})
		testrig.WriteFile(t, h.path(c.path), strings.Replace(testrig.ReadFile(t, h.path(c.path)), c.old, c.edit, 1), 0o640)
		apply(t, h.Configure, engine, Options{As: "nvidia"})
		apply(t, h.Undo, engine, Options{})
		if got, want := testrig.ReadFile(t, h.path(c.path)), strings.Replace(c.text, c.old, c.edit, 1); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestContainerdRuntimeTakesRuncsCgroupDriver(t *testing.T) {
	runc := "version = 2\n[" + v2Runtimes + ".runc.options]\nBinaryName = '/opt/runc'\nSystemdCgroup = true\n"
	h := newHost(t, map[string]string{containerdTOML: runc + "[" + v2Runtimes + ".nvidia.options]\nBinaryName = 'nvidia-container-runtime'\n"})
	plan := apply(t, h.Configure, Containerd, Options{As: "nvidia"})
	options := ".options]\nBinaryName = \"/usr/bin/accelgate-runtime\"\nSystemdCgroup = true\n"
	wantText(t, h, containerdTOML, runc, "accelgate"+options, "nvidia"+options)
	if len(plan.Notes) != 1 || !strings.Contains(plan.Notes[0], `"/opt/runc"`) {
		t.Errorf("the notes do not name the host's own runc: %q", plan.Notes)
	}
}

func TestContainerdGetsADropInOnlyWhereImportsMerge(t *testing.T) {
	const imports, other = "imports = ['/etc/containerd/conf.d/*.toml']\n", "etc/containerd/conf.d/99-nvidia.toml"
	h := newHost(t, map[string]string{
		containerdTOML: "version = 3\n" + imports,
		other:          "version = 3\n[" + v3Runtimes + ".runc.options]\nSystemdCgroup = true\n",
	})
	apply(t, h.Configure, Containerd, Options{})
	wantText(t, h, "etc/containerd/conf.d/zz-accelgate.toml", "version = 3\n", "accelgate.options]\nSystemdCgroup = true\n")

	h = newHost(t, map[string]string{containerdTOML: "version = 2\n" + imports, other: "version = 2\n[" + v2Runtimes + ".nvidia]\n"})
	apply(t, h.Configure, Containerd, Options{})
	wantText(t, h, other, "accelgate-runtime")
}

func TestCRIORuntimeKeepsTheMonitor(t *testing.T) {
	h := newHost(t, map[string]string{
		"etc/crio/crio.conf.d/10-crio.conf": "[crio.runtime.runtimes.crun]\nruntime_root = '/run/crun'\nmonitor_path = '/libexec/conmon'\n",
	})
	apply(t, h.Configure, CRIO, Options{})
	wantText(t, h, "etc/crio/crio.conf.d/zz-accelgate.conf",
		"[crio.runtime.runtimes.accelgate]\nmonitor_path = '/libexec/conmon'\nruntime_path = \"/usr/bin/accelgate-runtime\"\n")
}

// Docker 29.2 serves --gpus from NVIDIA's spec, which the toolkit's unit writes again at each boot.
func TestTakingOverGPUsRetiresNVIDIAsSpecAndItsUnit(t *testing.T) {
	const spec = "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\n"
	h := newHost(t, map[string]string{
		"usr/bin/nvidia-container-runtime-hook": "", "usr/lib/systemd/system/nvidia-cdi-refresh.service": "", "run/cdi/nvidia.yaml": spec,
	})
	apply(t, h.Configure, Docker, Options{})
	wantText(t, h, "run/cdi/nvidia.yaml", spec)
	apply(t, h.Configure, Docker, Options{GPUs: new(true)})
	if left := cdi.Installed(h.Root); len(left) > 0 || cdi.NVIDIAWritesSpecs(h.Root) {
		t.Errorf("engines still find %v, or will after a reboot", left)
	}
	apply(t, h.Undo, Docker, Options{})
	if wantText(t, h, "run/cdi/nvidia.yaml", spec); !cdi.NVIDIAWritesSpecs(h.Root) {
		t.Error("NVIDIA's unit stays off")
	}
}

// gpu-operator#473
func TestK3sIsChangedThroughItsTemplate(t *testing.T) {
	const dir, generated = "var/lib/rancher/k3s/agent/etc/containerd/", "# File generated by k3s. DO NOT EDIT.\nversion = 3\n"
	const own = "{{ template \"base\" . }}\n[plugins.mine]\n"
	for template, files := range map[string]map[string]string{
		"config-v3.toml.tmpl": {dir + "config.toml": generated},
		"config.toml.tmpl":    {dir + "config.toml": generated, dir + "config.toml.tmpl": own},
	} {
		h := newHost(t, files)
		apply(t, h.Configure, Containerd, Options{})
		if again, err := h.Configure(Containerd, Options{ConfigFile: h.path(dir + template)}); err != nil || len(again.Steps) > 0 {
			t.Errorf("a second run plans %+v, %v", again.Steps, err)
		}
		// As k3s does: the template is run with its own "base", and the result is containerd's file.
		var rendered bytes.Buffer
		parsed, err := texttemplate.New("").Parse(`{{define "base"}}version = 3{{end}}` + testrig.ReadFile(t, h.path(dir+template)))
		testrig.Check(t, err)
		testrig.Check(t, parsed.Execute(&rendered, struct{ SystemdCgroup bool }{true}))
		result, err := document.Parse(document.TOML{}, rendered.Bytes())
		testrig.Check(t, err)
		plugin := map[bool]string{true: criPluginV3, false: criPluginV2}[len(files) == 1]
		options := document.Key{"plugins", plugin, "containerd", "runtimes", "accelgate", "options"}
		if result.Text(options.Join("BinaryName")) != h.Programs+"/accelgate-runtime" ||
			result.Text(options.Join("SystemdCgroup")) != "true" {
			t.Errorf("%s gives:\n%s", template, &rendered)
		}
		apply(t, h.Undo, Containerd, Options{})
		wantText(t, h, dir+"config.toml", generated)
		if now, _ := os.ReadFile(h.path(dir + template)); string(now) != files[dir+template] {
			t.Errorf("after the undo, %s is %q", template, now)
		}
	}
}

func TestGPUsFlagIsTakenFromNVIDIAOnlyOnRequest(t *testing.T) {
	yes, no := true, false
	toolkit := map[string]string{"usr/bin/nvidia-container-runtime-hook": ""}
	for name, c := range map[string]struct {
		files map[string]string
		gpus  *bool
		want  Owner
	}{
		"no toolkit": {nil, nil, Accelgate}, "declined": {nil, &no, ""}, "toolkit": {toolkit, nil, NVIDIA}, "asked": {toolkit, &yes, Accelgate},
	} {
		h := newHost(t, c.files)
		apply(t, h.Configure, Docker, Options{GPUs: c.gpus})
		if got := h.inspect(Docker).GPUsHook.Owner; got != c.want {
			t.Errorf("%s: --gpus is %q's, want %q's", name, got, c.want)
		}
	}
}

func TestALinkedFileKeepsItsLinkAndMode(t *testing.T) {
	h := newHost(t, map[string]string{"srv/daemon.json": "{}", "etc/docker/key.json": ""})
	testrig.Check(t, os.Symlink("../../srv/daemon.json", h.path(daemonJSON)))
	apply(t, h.Configure, Docker, Options{})
	files := snapshot(t, h)
	if !strings.HasPrefix(files[daemonJSON], "L") || !strings.HasPrefix(files["srv/daemon.json"], "-rw-r----- {\n") ||
		files[daemonJSON+backupSuffix] != "-rw-r----- {}" {
		t.Errorf("got %q", files)
	}
}

func TestAUserConfiguresTheirOwnEngines(t *testing.T) {
	h := newHost(t, nil)
	apply(t, h.Configure, Podman, Options{})
	before := snapshot(t, h)
	h.UserSettings = h.path("home/.config")
	if got := h.Installed(); !reflect.DeepEqual(got, []Engine{Docker, Podman}) {
		t.Errorf("a user's engines are %v", got)
	}
	for engine, path := range map[Engine]string{Docker: "docker/daemon.json", Podman: "containers/containers.conf.d/zz-accelgate.conf"} {
		apply(t, h.Configure, engine, Options{})
		wantText(t, h, "home/.config/"+path, wrapperName)
		apply(t, h.Undo, engine, Options{})
	}
	if after := snapshot(t, h); !maps.Equal(after, before) {
		t.Errorf("got %q\nwant %q", after, before)
	}
}

func TestRefusalsNameTheFileAndTheCause(t *testing.T) {
	for _, c := range []struct {
		engine           Engine
		path, text, want string
	}{
		{Docker, daemonJSON, "{\n,}", "line 2"},
		{Docker, daemonJSON, "{}" + strings.Repeat(" ", maxFileBytes), "at most 1 MiB"},
		{Docker, "usr/local/bin/nvidia-container-runtime-hook", "", "another program's"},
		{Containerd, containerdTOML, `version = "2"`, "in quotes"},
		{Containerd, containerdTOML, "version = 9", `version "9"`},
		{Containerd, containerdTOML, "[" + v2Runtimes + "]", "no version"},
		{Podman, "etc/containers/containers.conf.d/zzz.conf", "engine.runtime = 'crun'", "is read later"},
	} {
		asked := true
		_, err := newHost(t, map[string]string{c.path: c.text}).Configure(c.engine, Options{Default: true, GPUs: &asked})
		if err == nil || !strings.Contains(err.Error(), c.path) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.path, err, c.want)
		}
	}
}

func TestInspect(t *testing.T) {
	h := newHost(t, map[string]string{
		daemonJSON:           `{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}, "default-runtime": "nvidia"}`,
		containerdTOML:       `disabled_plugins = ["cri"]`,
		"etc/crio/crio.conf": "[",
	})
	testrig.Check(t, os.Remove(h.path("usr/bin/podman")))
	got := h.Inspect()
	want := []EngineConfig{
		{Engine: Docker, File: h.path(daemonJSON), Default: "nvidia", Runtimes: []Runtime{{"nvidia", "nvidia-container-runtime", NVIDIA, h.path(daemonJSON)}}},
		{Engine: Containerd, File: h.path(containerdTOML), CRIDisabled: true},
	}
	if len(got) != 3 || !reflect.DeepEqual(got[:2], want) || got[2].Err == nil {
		t.Errorf("got %+v", got)
	}
}
