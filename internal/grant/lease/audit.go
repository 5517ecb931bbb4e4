package lease

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/devices"
)

const (
	// The log and the one before it hold at most this much each.
	maxAuditBytes = 4 << 20
	maxAuditText  = 2048
	// Refusals beyond this much of one log go to refusals.log. They cost a
	// tenant nothing, and would otherwise rotate every grant out of the log.
	maxRefusalBytes = maxAuditBytes / 4
)

// event is one line of the audit log.
type event struct {
	Time      string   `json:"time"`
	Event     string   `json:"event"`
	Container string   `json:"container,omitempty"`
	User      string   `json:"user,omitempty"`
	Type      Type     `json:"type,omitempty"`
	Name      string   `json:"name,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Pod       string   `json:"pod,omitempty"`
	Command   string   `json:"command,omitempty"`
	Request   string   `json:"request,omitempty"`
	Devices   []string `json:"devices,omitempty"`
	Exclusive bool     `json:"exclusive,omitempty"`
	Reason    string   `json:"reason,omitempty"`
	Holders   string   `json:"holders,omitempty"`
}

// Conflict is a refusal that other workloads' leases caused.
type Conflict interface {
	error
	// Holders describes those workloads for the audit log. The refusal's own text must not.
	Holders() string
}

func (l *Lease) event(name string) event {
	return event{
		Event: name, Container: l.Container, User: l.Account(), Command: l.Command,
		Type: l.Type, Name: l.Name, Namespace: l.Namespace, Pod: l.Pod,
		Request: plain(l.Request, maxAuditText), Devices: l.Names(), Exclusive: l.Exclusive(),
	}
}

// LogMonitor logs that a holder opens devices with no lease.
func (l *Ledger) LogMonitor(holder *Lease, opened []devices.Device) {
	if len(opened) == 0 {
		return
	}
	logged := holder.event("monitor")
	for _, device := range opened {
		logged.Devices = append(logged.Devices, device.String())
	}
	l.events = append(l.events, logged)
}

// Monitored is LogMonitor for a caller that changes nothing else.
func Monitored(cfg *config.Config, holder Holder, opened []devices.Device) error {
	if len(opened) == 0 {
		return nil
	}
	return Update(cfg, func(ledger *Ledger) error {
		ledger.LogMonitor(&Lease{Holder: holder.sanitized()}, opened)
		return nil
	})
}

// Refused logs a refusal and returns its cause, which may be nil. A log that
// cannot be written must not hide the cause, so that failure is dropped.
func Refused(cfg *config.Config, holder Holder, request string, cause error) error {
	if cause == nil || errors.Is(cause, ErrLocked) { // logging would wait for the same lock again
		return cause
	}
	refusal := (&Lease{Holder: holder.sanitized(), Request: request}).event("refusal")
	refusal.Reason = plain(cause.Error(), maxAuditText)
	if conflict, ok := errors.AsType[Conflict](cause); ok {
		refusal.Holders = plain(conflict.Holders(), maxAuditText)
	}
	path := auditPath(cfg)
	if fullOfRefusals(path) {
		path = filepath.Join(cfg.StateDir, "refusals.log")
	}
	_ = logOnly(cfg, path, refusal)
	// A refusal saves nothing. But the time for which a lease is kept starts only once its holder's death is saved.
	_ = visit(cfg, func(l *Lease) bool { return l.Keep > 0 && l.ended == 0 }, func(lease *Lease) { lease.Alive() })
	return cause
}

// logOnly logs events that go with no change of the ledger.
func logOnly(cfg *config.Config, path string, events ...event) error {
	return locked(cfg, func(tx transaction) error { return audited(tx, path, events, func() error { return nil }) })
}

func auditPath(cfg *config.Config) string { return filepath.Join(cfg.StateDir, "audit.log") }

func fullOfRefusals(path string) bool {
	if info, err := os.Stat(path); err != nil || info.Size() < maxRefusalBytes {
		return false
	}
	log, _ := readFile(path) // what cannot be read counts as nothing
	size := 0
	for line := range bytes.Lines(log) {
		if bytes.Contains(line, []byte(`"event":"refusal"`)) { // JSON escapes the quotes of a tenant's text
			size += len(line)
		}
	}
	return size >= maxRefusalBytes
}

// audited logs the events and then commits them, so nothing is granted unlogged.
// If either fails, the lines are removed again.
func audited(tx transaction, path string, events []event, commit func() error) error {
	if len(events) == 0 {
		return commit()
	}
	var lines bytes.Buffer
	encoder, now := json.NewEncoder(&lines), time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	for _, event := range events {
		event.Time = now
		if err := encoder.Encode(event); err != nil {
			return err
		}
	}
	if err := tx.check(); err != nil {
		return err
	}
	log, size, err := openLog(path, 0o640, maxAuditBytes-int64(lines.Len()))
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err = log.Write(lines.Bytes()); err == nil {
		err = commit()
	}
	if err == nil || errors.Is(err, errAborted) {
		return err // after an abort the lines stay, because other writers' lines may follow them
	}
	return errors.Join(err, log.Truncate(size))
}

// openLog opens a log for appending and returns its size. A log that is longer than the limit is rotated first.
func openLog(path string, mode os.FileMode, limit int64) (*os.File, int64, error) {
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, mode)
	if err != nil {
		return nil, 0, err
	}
	info, err := log.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, log.Close())
	}
	if info.Size() == 0 || info.Size() <= limit {
		return log, info.Size(), nil
	}
	if err := errors.Join(log.Close(), os.Rename(path, path+".1")); err != nil {
		return nil, 0, err
	}
	return openLog(path, mode, limit)
}
