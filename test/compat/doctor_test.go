package compat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// Some findings need a fault that is costly to set up; test/doctor has those. Here each id must at least remain.
func TestDoctorIDsRemain(t *testing.T) {
	eachRelease(t, func(t *testing.T, old version) {
		var source strings.Builder
		for _, file := range today(t).files(t, ".go") {
			if !strings.HasSuffix(file, "_test.go") {
				source.WriteString(testrig.ReadFile(t, file))
			}
		}
		var ids []string
		page := testrig.ReadFile(t, old.src+"/docs/doctor.md")
		for _, cell := range regexp.MustCompile("(?m)^\\| `(?:host|yarn)\\.[^|]*").FindAllString(page, -1) {
			ids = append(ids, regexp.MustCompile(`\w+\.[\w-]+`).FindAllString(cell, -1)...)
		}
		if len(ids) == 0 {
			t.Fatal("the release's manual lists no ids")
		}
		for _, id := range ids {
			if !strings.Contains(source.String(), `"`+id+`"`) {
				t.Errorf("doctor's id %s is gone", id)
			}
		}
	})
}

// findings maps each id to the JSON of its first finding.
func findings(t *testing.T, v version, args []string) map[string]string {
	t.Helper()
	result := v.run(t, "accelgate", append([]string{"doctor", "--json"}, args...)...)
	var report struct{ Findings []json.RawMessage }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v: %s", err, result)
	}
	byID := map[string]string{}
	for _, text := range slices.Backward(report.Findings) {
		var finding struct{ ID string }
		testrig.Check(t, json.Unmarshal(text, &finding))
		byID[finding.ID] = string(text)
	}
	return byID
}

// Faults of the host are made, and the release's working Hadoop files lose one setting at a time.
func TestDoctorGivesTheSameIDs(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, old version) {
		var seen []string
		compare := func(fault string, args ...string) {
			now := findings(t, today(t), args)
			for id, finding := range findings(t, old, args) {
				switch {
				case id == "yarn.config": // says that nothing else was found, which a new check may change
				case now[id] == "":
					t.Errorf("with %s, doctor no longer reports %s", fault, finding)
				default:
					seen = append(seen, keepsJSON(t, fault+": "+id, finding, now[id], "message", "fix", "file", "severity")...)
				}
			}
		}
		host := testrig.NewHost(t, 4, 2)
		compare("no fault", "--probe")
		conf := testrig.Dir(t)
		testrig.Run(t, "cp", "-rT", filepath.Dir(old.files(t, "/working/yarn-site.xml")[0]), conf).Must(t)
		files, err := filepath.Glob(conf + "/*")
		testrig.Check(t, err)
		removable := regexp.MustCompile(`(?s:<property>.*?</property>)|(?m:^[^<\n]*=.*\n)|</configuration>`)
		for _, file := range files {
			whole := testrig.ReadFile(t, file)
			for _, setting := range removable.FindAllString(whole, -1) {
				testrig.WriteFile(t, file, strings.Replace(whole, setting, "", 1), 0o644)
				compare("no "+strings.Join(strings.Fields(setting), ""), "--hadoop-conf", conf)
			}
			testrig.WriteFile(t, file, whole, 0o644)
		}

		accelgate(t, "drain", "gpu=0").Must(t)
		testrig.Check(t, os.Remove(host.Devices[1].Path))
		host.Tables, host.Runtime = "[policy]\nallowed = 'gpu=0-2'", "/absent/runc"
		host.Save(t)
		compare("a drain, a missing node, a policy and no runtime")
		testrig.WriteFile(t, host.Config, "stat_dir = '/run'\n", 0o644)
		compare("a typo in the configuration")
		wantFieldsSeen(t, old, append(seen, "findings"), "/doctor/finding.go")
	})
}
