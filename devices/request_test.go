package devices

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRequestsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"gpu=0":                    "gpu=0",
		"gpu=0,2,fpga=1":           "gpu=0,gpu=2,fpga=1",
		" GPU = 0 - 3 , FPGA=All ": "gpu=0-3,fpga=all",
		"gpu=0:1,1:0":              "gpu=0:1,gpu=1:0",
		"gpu=0000:3b:00.0":         "gpu=0000:3b:00.0",
		"gpu=GPU-1a2b,MIG-3c":      "gpu=GPU-1a2b,gpu=MIG-3c",
		"gpu:2,fpga=0":             "gpu:2,fpga=0",
		"gpu=none,fpga=0\r\n":      "fpga=0",
		"":                         "none",
		" Void ":                   "none",
	} {
		if request, err := ParseRequest(text); err != nil || request.String() != want {
			t.Errorf("%q gave %v, %v; want %s", text, request, err, want)
		}
	}
}

func TestMalformedRequestsNameTheCause(t *testing.T) {
	for text, phrase := range map[string]string{
		"0":                                  "names no kind",
		"tpu=0":                              "not a kind",
		"gpu=":                               "not an index",
		"gpu=-1":                             "not an index",
		"gpu=0,,1":                           "spare comma",
		"gpu=0 1":                            "not an index",
		"gpu=3-1":                            "backwards",
		"gpu=0-4096":                         "over the limit",
		"gpu=0,none":                         "alone",
		"gpu:0":                              "whole",
		"gpu:-1":                             "whole",
		"gpu:1.5":                            "whole",
		"gpu:5000m":                          "no unit",
		"gpu:9223372036854775807":            "more than any host",
		"gpu:99999999999999999999":           "more than any host",
		"gpu:2,3":                            "names no kind",
		"gpu:1,gpu=0":                        "only item",
		"gpu=\x1b[2J":                        `\x1b`,
		"gpu=" + strings.Repeat("0,", 40000): "over the limit",
	} {
		if _, err := ParseRequest(text); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%.40q gave %.200v; want %q", text, err, phrase)
		}
	}
}

func TestSpacesAndCaseNeverChangeARequest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		space := func() string { return rapid.SampledFrom([]string{"", " ", "\t"}).Draw(t, "space") }
		var want Request
		var parts []string
		for range rapid.IntRange(1, 6).Draw(t, "items") {
			item := Item{Kind: rapid.SampledFrom(Kinds()).Draw(t, "kind")}
			switch first := rapid.IntRange(0, MaxIndex).Draw(t, "first"); rapid.IntRange(0, 2).Draw(t, "form") {
			case 0:
				item.All = true
			case 1:
				item.First, item.Last = first, rapid.IntRange(first, MaxIndex).Draw(t, "last")
			case 2:
				item.First, item.Last, item.Slice = first, first, new(rapid.IntRange(0, 6).Draw(t, "slice"))
			}
			kind, part, _ := strings.Cut(item.String(), "=")
			if len(want) == 0 || want[len(want)-1].Kind != item.Kind || rapid.Bool().Draw(t, "repeat the kind") {
				part = kind + space() + "=" + space() + part
			}
			if rapid.Bool().Draw(t, "capitals") {
				part = strings.ToUpper(part)
			}
			want, parts = append(want, item), append(parts, space()+part+space())
		}
		if got, err := ParseRequest(strings.Join(parts, ",")); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q gave %v, %v; want %v", parts, got, err, want)
		}
	})
}

func FuzzParseRequest(f *testing.F) {
	for _, seed := range []string{"gpu=0,2,fpga:1", "gpu=0:1,0000:3b:00.0,GPU-1", "none", "fpga=0-3,all",
		"gpu:2+model=a100+memory=40G+among=0-3+keep=1m", "gpu=0+share=1.5Gi", "gpu=all+vendor=amd+exclusive", "gpu=all+monitor",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		request, err := ParseRequest(text)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\x1b\n\r") {
				t.Fatalf("the message %q has a control character", err)
			}
			return
		}
		if written := request.String(); len(written) <= maxRequestBytes {
			if again, err := ParseRequest(written); err != nil || !reflect.DeepEqual(again, request) {
				t.Fatalf("%q was written as %q, which reads as %v, %v", text, written, again, err)
			}
		}
	})
}
