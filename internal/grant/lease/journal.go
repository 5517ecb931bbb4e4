package lease

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/internal/sys/safefs"
)

// The journal outlives reboots. It has a line for each lease that began, changed or ended:
//
//	TIME BOOT-ID PID-NAMESPACE LEASES-LEFT held|ended FIELDS-AS-IN-THE-LEDGER
//
// The command is left out, because anyone may read the file. Each file starts with all the leases that
// were alive when it was created, so the newest one alone can replace a lost ledger.
const (
	endedWord = "ended"
	// The journal and the one before it hold about this much each.
	maxJournalBytes = 32 << 20
)

// JournalPath is the journal's file.
func JournalPath(cfg *config.Config) string { return filepath.Join(cfg.DataDir, "leases.log") }

// entry is one line of the journal.
type entry struct {
	time   time.Time
	origin origin
	left   int
	ended  bool
	lease  *Lease
}

func (e entry) appendTo(text []byte) []byte {
	text = strconv.AppendInt(text, e.time.UnixNano(), 10)
	text = append(text, "\t"+e.origin.boot+"\t"+e.origin.pidNamespace+"\t"+strconv.Itoa(e.left)+"\t"...)
	public, word := *e.lease, heldWord
	if public.Command, public.line = "", ""; e.ended {
		word = endedWord
	}
	return public.appendLine(text, word)
}

// entries skips lines that a crash has cut short.
func entries(text string) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for line := range strings.Lines(text) {
			fields := strings.SplitN(strings.TrimLeft(line, "\x00"), "\t", 5)
			if len(fields) < 5 {
				continue
			}
			nanoseconds, timeErr := strconv.ParseInt(fields[0], 10, 64)
			left, leftErr := strconv.Atoi(fields[3])
			lease := new(Lease)
			word, ok := lease.decode(fields[4])
			if ok && timeErr == nil && leftErr == nil &&
				!yield(entry{time.Unix(0, nanoseconds), origin{fields[1], fields[2]}, left, word == endedWord, lease}) {
				return
			}
		}
	}
}

// appendToJournal records the leases that have ended or changed since the ledger was read.
func (l *Ledger) appendToJournal(cfg *config.Config) error {
	if len(l.released) == 0 && len(l.held) > 0 && !slices.ContainsFunc(l.held, func(lease *Lease) bool { return lease.line == "" }) {
		return nil // only the queue has changed
	}
	file, size, err := openLog(JournalPath(cfg), 0o644, maxJournalBytes)
	if errors.Is(err, fs.ErrNotExist) {
		if err = safefs.MkdirAll(cfg.DataDir); err == nil {
			file, size, err = openLog(JournalPath(cfg), 0o644, maxJournalBytes)
		}
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if size == 0 {
		_ = file.Chmod(0o644) // whatever the umask; if this fails, only root can read it
	}
	var text []byte
	now := time.Now()
	for _, lease := range l.released {
		if !l.outdated { // History ends the leases of an earlier boot
			text = entry{lease.endTime(now), l.origin, len(l.held), true, lease}.appendTo(text)
		}
	}
	for _, lease := range l.held {
		if lease.line == "" || size == 0 {
			text = entry{now, l.origin, len(l.held), false, lease}.appendTo(text)
		}
	}
	if _, err = file.Write(text); err != nil {
		return errors.Join(err, file.Truncate(size))
	}
	return nil
}

// endTime is now, unless the lease was kept after its holder's death and has run out since.
func (l *Lease) endTime(now time.Time) time.Time {
	if l.ended == 0 {
		return now
	}
	return now.Add(min(l.ended+l.Keep-uptime(), 0))
}

// journalTail returns up to that many bytes from the end of the journal, starting at a line.
func journalTail(cfg *config.Config, size int64) string {
	file, err := os.OpenFile(JournalPath(cfg), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	data := make([]byte, min(size, info.Size()))
	read, _ := file.ReadAt(data, info.Size()-int64(len(data)))
	if data = data[:read]; info.Size() > size {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	return asText(data)
}

// journalListsLeases tells a lost ledger from an empty one, by the journal's last line.
func journalListsLeases(cfg *config.Config) bool {
	for _, size := range []int64{1 << 10, 1 << 20} { // nearly every line fits the first
		tail := journalTail(cfg, size)
		for last := range entries(tail[strings.LastIndexByte(strings.TrimSuffix(tail, "\n"), '\n')+1:]) {
			if last.left == 0 {
				return false
			}
			here, err := currentOrigin()
			return err != nil || last.origin.boot == here.boot
		}
	}
	return false
}

// replayJournal returns the leases that the journal lists for this boot. They are complete if they are as
// many as its last line says that the ledger had.
func replayJournal(cfg *config.Config, here origin) (ledger *Ledger, complete bool) {
	data, _ := readFile(JournalPath(cfg)) // what cannot be read is incomplete
	ledger = &Ledger{origin: here}
	open, left := map[leaseID]*Lease{}, -1
	for e := range entries(asText(data)) {
		if e.origin.boot != here.boot {
			continue
		}
		if e.origin != ledger.origin || left == 0 {
			clear(open)
		}
		if ledger.origin, left = e.origin, e.left; e.ended {
			delete(open, e.lease.id())
		} else {
			open[e.lease.id()] = e.lease
		}
	}
	for _, lease := range open {
		ledger.held = append(ledger.held, lease)
	}
	slices.SortFunc(ledger.held, func(a, b *Lease) int { return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.Key, b.Key)) })
	return ledger, left >= 0 && len(open) >= left
}

// leaseID tells a lease from earlier ones with the same key.
type leaseID struct {
	key   string
	since int64
}

func (l *Lease) id() leaseID { return leaseID{l.Key, l.Since.UnixNano()} }

// Former returns the last lease that had the key, if it is among the journal's recent lines, and otherwise nil.
func Former(cfg *config.Config, key string) *Lease {
	tail := journalTail(cfg, 256<<10)
	at := strings.LastIndex(tail, "\t"+key+"\t")
	if at < 0 {
		return nil
	}
	for e := range entries(tail[strings.LastIndexByte(tail[:at], '\n')+1:]) {
		if e.lease.Key == key {
			return e.lease
		}
	}
	return nil
}
