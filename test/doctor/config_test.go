package doctor_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"accelgate/config"
	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

func TestConfigCheck(t *testing.T) {
	host := newHost(t).withDevices(t)
	if out := host.run(t, "config", "check").Must(t); out != host.config+" is valid\n" {
		t.Errorf("got %q", out)
	}
	other := testrig.Dir(t) + "/other.toml"
	for text, says := range map[string]string{
		"[policy]\nacept_env = false":                                 `other.toml:2: unknown key "policy.acept_env"`,
		"[[device]]\nkind = 'gpu'\nindex = 0\nnodes = ['/etc/hosts']": "other.toml:4: device.nodes",
	} {
		write(t, other, text)
		host.run(t, "config", "check", other).MustFail(t, says)
		host.run(t, "config", "show", "--config", other).MustFail(t, says)
	}
	for _, usage := range [][]string{{"config"}, {"config", "import"}, {"config", "check", "a", "b"}} {
		if result := host.run(t, usage...); result.Code != 2 {
			t.Error(result)
		}
	}
}

// shown gives each key's value and origin, as "value file:line".
func (h *host) shown(t *testing.T, args ...string) map[string]string {
	t.Helper()
	var view struct {
		Settings []struct {
			Key, File string
			Value     json.RawMessage
			Line      int
		}
	}
	testrig.Check(t, json.Unmarshal([]byte(h.run(t, append([]string{"config", "show", "--json"}, args...)...).Must(t)), &view))
	shown := map[string]string{}
	for _, s := range view.Settings {
		shown[s.Key] = fmt.Sprintf("%s %s:%d", strings.Join(strings.Fields(string(s.Value)), ""), s.File, s.Line)
	}
	return shown
}

func TestConfigShowPrintsAFileOfTheSameMeaning(t *testing.T) {
	host, sample := newHost(t), testrig.Root(t)+"/testdata/config/every-key.toml"
	shown := host.shown(t, sample)
	for key, want := range map[string]string{
		"discovery.timeout": `"1m30s" ` + sample + ":12", "device.1.index": "1 " + sample + ":0",
		"device.0.pci":       `"0000:3b:00.0" ` + sample + ":0",
		"executor.gpu.major": "195 :0", "executor.docker.allowed_devices": "[] :0",
	} {
		if shown[key] != want {
			t.Errorf("%s is %s, want %s", key, shown[key], want)
		}
	}
	write(t, host.config, host.run(t, "config", "show", sample).Must(t))
	for key, again := range host.shown(t) {
		if strings.Fields(again)[0] != strings.Fields(shown[key])[0] {
			t.Errorf("%s was %s, and is %s", key, shown[key], again)
		}
		delete(shown, key)
	}
	if len(shown) > 0 {
		t.Errorf("not printed: %v", shown)
	}
}

// Each file is imported, and then takes the place of the original for the installed executor.
func TestAnImportedCfgGivesTheExecutorTheSameSettings(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		fakes := testrig.NewHost(t, 1, 0)
		host, cluster := hostOf(t, fakes), yarn.New(t, fakes)
		installed, empty := yarn.ConfDir+"/"+cfg, testrig.Dir(t)+"/empty.cfg"
		write(t, empty, "")
		inForce := func(file string) (config.Executor, int) {
			files, err := config.LoadForExecutor(yarn.Executor)
			if err != nil || files.PolicyFile != file {
				t.Fatalf("the executor reads %+v, %v", files, err)
			}
			return files.Config.Executor, testrig.Finish(t, cluster.Command(t, yarn.Daemons, yarn.Executor, "--checksetup")).Code
		}
		for _, path := range append(fieldFiles(t, "executor-cfg/*"), testrig.Root(t)+"/testdata/config/every-key.cfg", empty, "../../testdata/hadoop-conf/working/"+cfg) {
			fakes.Save(t)
			write(t, installed, testrig.ReadFile(t, path))
			want, wantCode := inForce(installed)
			imported := host.run(t, "config", "import", path).Must(t)
			testrig.Check(t, os.Remove(installed))
			write(t, host.config, imported)
			if got, code := inForce(host.config); !reflect.DeepEqual(got, want) || code != wantCode {
				t.Errorf("%s:\n got %+v, exit %d\nwant %+v, exit %d", filepath.Base(path), got, code, want, wantCode)
			}
		}
		fakes.Save(t)
		write(t, installed, "\nmin.user.id=700\n")
		if got := host.shown(t)["executor.min_user_id"]; got != "700 "+installed+":2" {
			t.Errorf("config show gives %s", got)
		}
	})
}

func TestImportNamesWhatItLeavesOut(t *testing.T) {
	host, dir := newHost(t), testrig.Dir(t)
	write(t, dir+"/a.cfg", "min.user.id=700\nbanned.user=eve\n")
	write(t, dir+"/config.toml", "accept-nvidia-visible-devices-as-volume-mounts = true\n[nvidia-container-cli]\nno-cgroups = true\n")
	result := host.run(t, "config", "import", dir+"/a.cfg", dir+"/config.toml")
	for _, name := range []string{`"banned.user"`, `"nvidia-container-cli.no-cgroups"`} {
		if !strings.Contains(result.Must(t), name) || !strings.Contains(result.Stderr, name) {
			t.Errorf("%s is not named: %s", name, result)
		}
	}
	write(t, host.config, result.Stdout)
	if shown := host.shown(t); !strings.HasPrefix(shown["executor.min_user_id"], "700 ") || !strings.HasPrefix(shown["policy.accept_mounts"], "true ") {
		t.Errorf("got %v", shown)
	}
}
