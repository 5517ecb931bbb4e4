package config

import (
	"fmt"
	"os"
	"testing"
)

func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{0, 8, 64, 512} {
		path, text := b.TempDir()+"/config.toml", "state_dir = \"/run/bench\"\n[discovery]\nproviders = [\"static\"]\n"
		for i := range count {
			text += fmt.Sprintf("\n[[device]]\nkind = \"gpu\"\nindex = %d\nid = \"GPU-%d\"\nnodes = [\"/dev/gpu%d\"]\n", i, i, i)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprint(count, " devices"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Load(path); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
