package hadoopconf

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestDeviceLists(t *testing.T) {
	for _, c := range []struct {
		parse func(string) []ListedDevice
		list  string
		want  []ListedDevice
	}{
		{ParseAllowedGPUs, "auto", nil},
		{ParseAllowedGPUs, "0:3,\n 1:0,", []ListedDevice{{"0:3", true, 0, -1, 3}, {"1:0", true, 1, -1, 0}}},
		{ParseAllowedGPUs, "2,x:1", []ListedDevice{{"2", false, 2, -1, -1}, {"x:1", false, -1, -1, -1}}},
		{ParseAllowedFPGAs, "AUTO", nil},
		{ParseAllowedFPGAs, "0, 1,10", []ListedDevice{{"0", true, -1, -1, 0}, {" 1", false, -1, -1, 1}, {"10", false, -1, -1, 10}}},
		{ParseAvailableFPGAs, "acl0/243:7,acl4/243:8,", []ListedDevice{{"acl0/243:7", true, -1, 243, 7}, {"acl4/243:8", false, -1, 243, 8}}},
	} {
		if got := c.parse(c.list); !slices.Equal(got, c.want) {
			t.Errorf("%q: got %v, want %v", c.list, got, c.want)
		}
	}
}

func TestGPUListIsReadAsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var texts []string
		var want []ListedDevice
		for index, minor := range rapid.SliceOf(rapid.IntRange(0, 1<<20)).Draw(t, "minors") {
			text := fmt.Sprintf("%d:%d", index, minor)
			texts = append(texts, rapid.SampledFrom([]string{"", " ", "\n\t"}).Draw(t, "space")+text)
			want = append(want, ListedDevice{text, true, index, -1, minor})
		}
		if got := ParseAllowedGPUs(strings.Join(texts, ",")); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
