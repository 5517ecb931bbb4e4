package lease

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/internal/sys/proc"
)

const maxFileBytes = 64 << 20

// ErrUnreadable matches the failure to understand the ledger or the list of drained devices.
var ErrUnreadable = errors.New("cannot be used")

// Path is the ledger's file. It exists only while it lists something.
func Path(cfg *config.Config) string { return filepath.Join(cfg.StateDir, "leases") }

// Read returns the ledger as it is, to any user. It takes no lock, so that no
// reader can hold up a start. A ledger that is lost or damaged is rebuilt from the journal.
func Read(cfg *config.Config) (*Ledger, error) {
	path := Path(cfg)
	data, err := readFile(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if missing && !journalListsLeases(cfg) {
		return &Ledger{}, nil
	} else if err != nil && !missing {
		return nil, fmt.Errorf("the ledger of leases cannot be read: %w", err)
	}
	here, err := currentOrigin()
	if err != nil {
		return nil, err
	}
	ledger, err := decode(data)
	if err != nil && !errors.Is(err, errOtherVersion) {
		if missing {
			err = errors.New("it is missing")
		}
		// A damaged ledger may have listed leases that the journal lacks, so only a complete journal replaces it.
		if rebuilt, complete := replayJournal(cfg, here); complete || missing {
			rebuilt.exists, rebuilt.Rebuilt = !missing, err
			ledger, err = rebuilt, nil
		}
	} else if err == nil {
		ledger.exists = true
	}
	switch {
	case err != nil:
	case ledger.origin.boot != here.boot:
		for _, lease := range slices.Concat(ledger.held, ledger.queue) {
			lease.state = dead
		}
		ledger.outdated = true
	case ledger.origin != here:
		return nil, fmt.Errorf("the ledger of leases cannot be used: it was written in another pid namespace, whose processes "+
			"cannot be seen from here; run this on the host, or give the pod hostPID; if that namespace has ended, remove %s, then remove %s",
			JournalPath(cfg), path)
	}
	if err != nil {
		return nil, fmt.Errorf("the ledger of leases %w: %w; stop the workloads that have devices, "+
			"or drain those devices, then remove %s", ErrUnreadable, err, path)
	}
	ledger.origin = here
	return ledger, nil
}

func readFile(path string) ([]byte, error) {
	// O_NONBLOCK keeps a FIFO in the file's place from hanging the open.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB, so accelgate did not write it; move it away",
			path, maxFileBytes>>20)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, err
}

func currentOrigin() (origin, error) {
	boot, bootErr := proc.BootID()
	namespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	if err := errors.Join(bootErr, namespaceErr); err != nil {
		return origin{}, fmt.Errorf("leases need /proc to be mounted: %w", err)
	}
	return origin{boot, namespace}, nil
}

// Update changes the ledger under its lock. If change fails, or the ledger or the audit
// log cannot be written, both stay as they were. If this process stalls and loses the lock,
// change is called again with the newer ledger. It must not wait for anything.
func Update(cfg *config.Config, change func(*Ledger) error) error {
	return locked(cfg, func(tx transaction) error {
		ledger, err := Read(cfg)
		if err != nil {
			return err
		}
		if err := change(ledger); err != nil {
			return err
		}
		if err := ledger.save(cfg, tx); err != nil {
			return err
		}
		if ledger.moved {
			ledger.WakeFirst()
		}
		return nil
	})
}

func (l *Ledger) save(cfg *config.Config, tx transaction) error {
	data, err := l.content()
	if err != nil {
		return err
	}
	err = audited(tx, auditPath(cfg), l.events, func() error {
		if string(data) == l.text && l.Rebuilt == nil {
			return nil
		}
		// A missing ledger is rebuilt from the journal. So while the journal is behind, even an empty one stays.
		if l.appendToJournal(cfg) != nil && data == nil {
			data = l.encode()
		}
		switch {
		case data != nil:
			return tx.replace(Path(cfg), data)
		case l.exists:
			return tx.remove(Path(cfg))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("the leases could not be saved: %w; check that %s is writable and has free space", err, cfg.StateDir)
	}
	return nil
}

// content drops the leases found dead, and returns the file to save, or nil for an empty ledger.
// It never returns more than Read accepts: nothing could repair a ledger that nothing can read.
func (l *Ledger) content() (data []byte, err error) {
	if l.origin.boot == "" {
		if l.origin, err = currentOrigin(); err != nil {
			return nil, err
		}
	}
	l.queue = l.Turns()
	if l.dropDead(); len(l.held)+len(l.queue) == 0 {
		return nil, nil
	}
	if data = l.encode(); len(data) <= maxFileBytes {
		return data, nil
	}
	if all := slices.Concat(l.held, l.queue); len(living(all)) < len(all) {
		return l.content()
	}
	return nil, fmt.Errorf("the ledger of leases is at its limit of %d MiB; try again when accelgate status shows fewer leases",
		maxFileBytes>>20)
}
