package environ

import (
	"fmt"
	"slices"
	"testing"
)

func TestTheLastValueCounts(t *testing.T) {
	env := []string{"A=1", "AB=2", "A=x=y", "EMPTY="}
	for name, want := range map[string]string{"A": "x=y true", "AB": "2 true", "EMPTY": " true", "B": " false"} {
		if value, set := Lookup(env, name); fmt.Sprint(value, " ", set) != want {
			t.Errorf("%s is %q, %v; want %s", name, value, set, want)
		}
	}
	if got, want := Set(env, "AB=3"), []string{"A=x=y", "EMPTY=", "AB=3"}; !slices.Equal(got, want) || env[1] != "AB=2" {
		t.Errorf("Set gave %q and left %q; want %q, and the first list unchanged", got, env, want)
	}
}
