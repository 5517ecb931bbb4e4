package doctor

import "testing"

func FuzzAmount(f *testing.F) {
	for _, text := range []string{"5000m", "9223372036854775807", "1.5", "4 Gi"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseAmount(text)
		if err != nil {
			return
		}
		if again, err := parseAmount(parsed.String()); err != nil || again != parsed {
			t.Errorf("%q is %v, which reads as %v, %v", text, parsed, again, err)
		}
		if _, _, err := parsed.in("m"); (err == nil) != (parsed.value <= largest(parsed.unit, "m").value) && parsed.unit == "" {
			t.Errorf("%v in m: %v", parsed, err)
		}
	})
}
