package lease

import (
	"strconv"
	"strings"
	"time"
)

// The ledger's lines have a fixed number of fields, and a waiter of an older release may go on rewriting
// the ledger after an upgrade. So a lease's other details are stored in front of its alias, which such a
// process copies untouched. A reader ignores any that follow the ones it knows.
const (
	detailsStart    = "\x1d"
	detailSeparator = "\x1f"
	detailsEnd      = "\x1e"
)

func (l *Lease) detailTexts() [7]*string {
	return [...]*string{(*string)(&l.Type), &l.Owner, &l.Name, &l.Namespace, &l.Pod, &l.tokenHash, &l.lineage}
}

const (
	lastingFlag = 1 << iota
	prestartFlag
)

// appendDetails needs no quoting: Holder.sanitized has removed control characters from these texts.
func (l *Lease) appendDetails(text []byte) []byte {
	text = append(text, detailsStart...)
	for _, field := range l.detailTexts() {
		text = append(append(text, *field...), detailSeparator...)
	}
	var flags uint64
	if l.Lasting {
		flags |= lastingFlag
	}
	if l.Prestart {
		flags |= prestartFlag
	}
	//nolint:gosec // cutDetails converts them back, bit for bit
	for _, number := range [...]uint64{flags, l.Share, uint64(l.Keep), uint64(l.ended), l.view, l.size, l.passed} {
		text = append(strconv.AppendUint(text, number, 10), detailSeparator...)
	}
	return append(text, detailsEnd...)
}

// cutDetails moves the details out of the alias, as it was read.
func (l *Lease) cutDetails() (ok bool) {
	rest, has := strings.CutPrefix(l.Alias, detailsStart)
	if !has {
		l.inferDetails()
		return true
	}
	if rest, l.Alias, ok = strings.Cut(rest, detailsEnd); !ok {
		return false
	}
	for _, field := range l.detailTexts() {
		*field, rest, _ = strings.Cut(rest, detailSeparator)
	}
	var numbers [7]uint64
	for i := range numbers {
		var field string
		var err error
		field, rest, _ = strings.Cut(rest, detailSeparator)
		if numbers[i], err = strconv.ParseUint(field, 10, 64); err != nil {
			return false
		}
	}
	l.Lasting, l.Prestart = numbers[0]&lastingFlag != 0, numbers[0]&prestartFlag != 0
	l.Share, l.Keep, l.ended = numbers[1], time.Duration(numbers[2]), time.Duration(numbers[3]) //nolint:gosec // see appendDetails
	l.view, l.size, l.passed = numbers[4], numbers[5], numbers[6]
	return true
}

// inferDetails completes a lease of a release that stored no details, from the form of that release's keys.
// It marks the lease as changed, so that the next writer adds it to the journal.
func (l *Lease) inferDetails() {
	switch l.line, l.size = "", 1; {
	case strings.Contains(l.Key, "#"):
		l.Type = Container
	case strings.HasPrefix(l.Key, "run-"):
		l.Type, l.Owner = Run, l.User
	default:
		l.Type, l.Owner = YARN, l.User
	}
}
