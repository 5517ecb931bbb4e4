package lease

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"accelgate/internal/testrig"
)

func TestAnyTextSurvivesTheLedger(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		testrig.Check(t, seed.Value.Set("1"))
	}
	text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("\t\n\r\"\\ a\x1d\x1e\x1f"))), rapid.Just("\xff\t"))
	leases := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *Lease {
		lease := &Lease{started: rapid.Uint64().Draw(t, "started"), inode: rapid.Uint64().Draw(t, "inode")}
		lease.Pid, lease.Since = rapid.Int().Draw(t, "pid"), time.Unix(0, rapid.Int64().Draw(t, "since"))
		for _, field := range lease.texts(&lease.Alias) {
			*field = text.Draw(t, "text")
		}
		for _, field := range lease.detailTexts() {
			*field = plain(text.Draw(t, "detail"), maxLabel)
		}
		lease.Lasting, lease.Share, lease.view = rapid.Bool().Draw(t, "lasting"), rapid.Uint64().Draw(t, "share"), rapid.Uint64().Draw(t, "view")
		lease.Keep = time.Duration(rapid.Int64().Draw(t, "keep"))
		return lease
	}), 0, 3)
	same := func(written, read *Lease) bool {
		read.line = ""
		return *written == *read
	}
	rapid.Check(t, func(t *rapid.T) {
		written := &Ledger{held: leases.Draw(t, "held"), queue: leases.Draw(t, "queue"), origin: origin{"boot", "pid:[1]"}}
		read, err := decode(written.encode())
		if err != nil || read.origin != written.origin || !slices.EqualFunc(written.held, read.held, same) ||
			!slices.EqualFunc(written.queue, read.queue, same) {
			t.Fatalf("%q came back as %+v, %v", written.encode(), read, err)
		}
	})
}

func TestEveryCutAndEveryChangedByteIsNoticed(t *testing.T) {
	cfg := newConfig(t)
	testrig.Check(t, share(cfg, self("a"), gpus(0, 1)))
	whole, err := os.ReadFile(Path(cfg))
	testrig.Check(t, err)
	for at := range whole {
		changed := slices.Clone(whole)
		changed[at] ^= 1
		for _, data := range [][]byte{whole[:at], changed} {
			if _, err := decode(data); err == nil {
				t.Errorf("%q passed as a ledger", data)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("boot\tpid:[1]\nheld\t!gpu=0/a/b/\tgpu:1\tkey\t\t\t\"a\\tb\"\t\t\t1\t2\t3\t4\t5\n")
	f.Add("\nqueued\t")
	f.Fuzz(func(t *testing.T, body string) {
		ledger, err := decode([]byte(magic + "\t" + formatVersion + "\t" + checksum([]byte(body)) + "\n" + body))
		if err != nil {
			return
		}
		NewLocator(gpus(0)).Survey(ledger.held)
		if again, err := decode(ledger.encode()); err != nil || len(again.held) != len(ledger.held) {
			t.Fatalf("%q was read, but not once it was written again: %v", body, err)
		}
	})
}

func FuzzJournal(f *testing.F) {
	f.Add(string(entry{time.Unix(1, 0), origin{"boot", "pid:[1]"}, 1, false, &Lease{Holder: Holder{Key: "a", Owner: "b"}}}.appendTo(nil)))
	f.Fuzz(func(t *testing.T, text string) {
		for read := range entries(text) {
			again := slices.Collect(entries(string(read.appendTo(nil))))
			if len(again) != 1 || again[0].lease.id() != read.lease.id() || again[0].ended != read.ended {
				t.Fatalf("%q was read, but came back as %+v once it was written again", text, again)
			}
		}
	})
}
