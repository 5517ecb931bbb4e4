package sandbox

import (
	"slices"
	"strings"
	"testing"
)

func FuzzEnvFile(f *testing.F) {
	f.Add("# comment\r\n  A=b c\r\n\r\nPATH=/bin\n")
	f.Add("A=two\nlines\x00B=\x00")
	f.Fuzz(func(t *testing.T, text string) {
		env, err := parseEnv("file", text)
		if err != nil || len(env) == 0 {
			return
		}
		if again, err := parseEnv("file", strings.Join(env, "\x00")+"\x00"); err != nil || !slices.Equal(again, env) {
			t.Errorf("%q reads as %q, and that, as env -0 prints it, as %q, %v", text, env, again, err)
		}
	})
}

func TestEnvFileLineEndsAndQuotes(t *testing.T) {
	if env, err := parseEnv("file", "# job\rA=b c\rB=\"\r"); err != nil || !slices.Equal(env, []string{"A=b c", `B="`}) {
		t.Error(env, err)
	}
	if _, err := parseEnv("file", "A=1\nPATH=\"/bin\"\n"); err == nil || !strings.Contains(err.Error(), "file:2 has its value in quotes") {
		t.Error(err)
	}
}
