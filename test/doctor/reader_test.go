package doctor_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"accelgate/internal/testrig"
)

// The cases that internal/hadoop/hadoopconf is held to are right only if Hadoop agrees with them.
func TestHadoopReadsTheReadersCasesTheSame(t *testing.T) {
	cases, err := filepath.Glob(testrig.Root(t) + "/testdata/hadoop-xml/*.txtar")
	testrig.Check(t, err)
	java := exec.Command("java", "-XX:TieredStopAtLevel=1", "-Xmx256m", "-Xss256k", "-cp", testrig.Cache+"/hadoop/shell/*", "../../testdata/programs/ReadConfiguration.java")
	java.Env = append(os.Environ(), "FULL=set", "EMPTY=")
	want, scratch := map[string]string{}, t.TempDir()
	for _, path := range cases {
		archive, err := txtar.ParseFile(path)
		testrig.Check(t, err)
		dir := filepath.Join(scratch, filepath.Base(path))
		testrig.Check(t, txtar.Write(archive, dir))
		java.Args = append(java.Args, dir)
		want[dir] = "refused\n"
		if outcome := archive.Files[len(archive.Files)-1]; outcome.Name == "want" {
			want[dir] = regexp.MustCompile(`(?m) \S+$`).ReplaceAllString(string(outcome.Data), "") // Hadoop keeps no line
		}
	}
	answers := txtar.Parse([]byte(testrig.Finish(t, java).Must(t))).Files
	if len(answers) == 0 || len(answers) != len(want) {
		t.Fatalf("%d answers to %d cases", len(answers), len(want))
	}
	for _, answer := range answers {
		if got := string(answer.Data); got != want[answer.Name] {
			t.Errorf("%s: Hadoop reads\n%swant\n%s", filepath.Base(answer.Name), got, want[answer.Name])
		}
	}
}
