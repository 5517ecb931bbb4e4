package lease

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"
	"unsafe"
)

// The ledger has a format of its own because every container start reads and rewrites it, under a
// lock. With 500 leases, a JSON round trip took 12 ms on a loaded machine, and the goal for a whole
// grant is 5 ms. This format is read without copying, and an unchanged lease is written back as the
// line that was read. If ledgers of that size stop mattering, JSON would be simpler.
//
// It is a heading, a line for the host, and a line for each lease and each waiter in
// the queue, with tabs between fields:
//
//	accelgate-leases VERSION CHECKSUM-OF-THE-REST
//	BOOT-ID PID-NAMESPACE
//	held|queued DEVICES REQUEST KEY ALIAS CGROUP CONTAINER USER COMMAND PID STARTED INODE SIGNALED SINCE
//
// ALIAS also carries the lease's other details; see appendDetails.
const (
	magic         = "accelgate-leases"
	formatVersion = "1"
	heldWord      = "held"
	queuedWord    = "queued"
)

var errOtherVersion = errors.New("it has format version")

// origin is the boot and the pid namespace in which a ledger's pids are valid.
type origin struct{ boot, pidNamespace string }

func (l *Ledger) encode() []byte {
	heading := magic + "\t" + formatVersion + "\t"
	const blankSum = "00000000\n"
	text := make([]byte, 0, len(l.text)+2048)
	text = append(text, heading+blankSum+l.origin.boot+"\t"+l.origin.pidNamespace+"\n"...)
	for _, lease := range l.held {
		text = lease.appendLine(text, heldWord)
	}
	for _, lease := range l.queue {
		text = lease.appendLine(text, queuedWord)
	}
	copy(text[len(heading):], checksum(text[len(heading)+len(blankSum):]))
	return text
}

func checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }

func (l *Lease) texts(alias *string) [8]*string {
	return [...]*string{&l.refs, &l.Request, &l.Key, alias, &l.Cgroup, &l.Container, &l.User, &l.Command}
}

func (l *Lease) appendLine(text []byte, word string) []byte {
	if l.line != "" {
		return append(text, l.line...)
	}
	text = append(text, word...)
	for _, field := range l.texts(new(string(l.appendDetails(nil)) + l.Alias)) {
		if text = append(text, '\t'); strings.ContainsAny(*field, "\t\n\"") {
			text = strconv.AppendQuote(text, *field)
		} else {
			text = append(text, *field...)
		}
	}
	//nolint:gosec // decode converts them back, bit for bit
	for _, number := range [...]int64{int64(l.Pid), int64(l.started), int64(l.inode), int64(l.signaled), l.Since.UnixNano()} {
		text = strconv.AppendInt(append(text, '\t'), number, 10)
	}
	return append(text, '\n')
}

// asText saves a copy. The data must not change afterwards.
func asText(data []byte) string {
	return unsafe.String(unsafe.SliceData(data), len(data)) //nolint:gosec // see above
}

// decode keeps data, which must not change afterwards.
func decode(data []byte) (*Ledger, error) {
	ledger := &Ledger{text: asText(data)}
	heading, body, _ := strings.Cut(ledger.text, "\n")
	switch fields := strings.Split(heading, "\t"); {
	case len(fields) < 2 || fields[0] != magic:
		return nil, errors.New("it has no valid header")
	case fields[1] != formatVersion:
		return nil, fmt.Errorf("%w %.20q, and this accelgate reads version %s", errOtherVersion, fields[1], formatVersion)
	case len(fields) != 3 || fields[2] != checksum(data[len(data)-len(body):]):
		return nil, errors.New("it is truncated or was edited: its checksum is wrong")
	}
	host, body, _ := strings.Cut(body, "\n")
	ledger.origin.boot, ledger.origin.pidNamespace, _ = strings.Cut(host, "\t")
	leases := make([]Lease, strings.Count(body, "\n")+1)
	ledger.held = make([]*Lease, 0, len(leases)+sweepPerGrant)
	number := 0
	for line := range strings.Lines(body) {
		lease := &leases[number]
		number++
		switch word, ok := lease.decode(line); {
		case ok && word == heldWord:
			ledger.held = append(ledger.held, lease)
		case ok && word == queuedWord:
			ledger.queue = append(ledger.queue, lease)
		default:
			return nil, fmt.Errorf("line %d is not a lease", number+2)
		}
	}
	return ledger, nil
}

// decode leaves the device references as text, and keeps the line to write it back as it is.
func (l *Lease) decode(line string) (word string, ok bool) {
	rest, whole := strings.CutSuffix(line, "\n")
	word, rest, _ = strings.Cut(rest, "\t")
	var err error
	for _, field := range l.texts(&l.Alias) {
		if *field, rest, _ = strings.Cut(rest, "\t"); strings.HasPrefix(*field, `"`) {
			if *field, err = strconv.Unquote(*field); err != nil {
				return "", false
			}
		}
	}
	var numbers [5]int64
	for i := range numbers {
		var field string
		field, rest, _ = strings.Cut(rest, "\t")
		if numbers[i], err = strconv.ParseInt(field, 10, 64); err != nil {
			return "", false
		}
	}
	l.Pid, l.started, l.inode = int(numbers[0]), uint64(numbers[1]), uint64(numbers[2]) //nolint:gosec // see appendLine
	l.signaled, l.Since, l.line = time.Duration(numbers[3]), time.Unix(0, numbers[4]), line
	return word, whole && rest == "" && l.cutDetails()
}
