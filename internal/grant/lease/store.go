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

// Path is the ledger's file. It exists only while it lists something.
func Path(cfg *config.Config) string { return filepath.Join(cfg.StateDir, "leases") }

// Read returns the ledger as it is, to any user. It takes no lock, so that no
// reader can hold up a start.
func Read(cfg *config.Config) (*Ledger, error) {
	path := Path(cfg)
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Ledger{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("the ledger of leases cannot be read: %w", err)
	}
	here, err := currentOrigin()
	if err != nil {
		return nil, err
	}
	ledger, err := decode(data)
	switch {
	case err != nil:
	case ledger.origin.boot != here.boot:
		for _, lease := range slices.Concat(ledger.held, ledger.queue) {
			lease.state = dead
		}
	case ledger.origin != here:
		err = errors.New("it was written in another pid namespace, whose processes cannot be seen from here")
	}
	if err != nil {
		return nil, fmt.Errorf("the ledger of leases cannot be used: %w; stop the workloads that have devices, "+
			"or drain those devices, then remove %s", err, path)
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
		data, err := ledger.content()
		if err != nil {
			return err
		}
		err = audited(tx, auditPath(cfg), ledger.events, func() error {
			switch {
			case string(data) == ledger.text:
				return nil
			case data == nil:
				return tx.remove(Path(cfg))
			}
			return tx.replace(Path(cfg), data)
		})
		if err != nil {
			return fmt.Errorf("the leases could not be saved: %w; check that %s is writable and has free space", err, cfg.StateDir)
		}
		return nil
	})
}

// content drops the leases found dead, and returns the file to save, or nil for an empty ledger.
// It never returns more than Read accepts: nothing could repair a ledger that nothing can read.
func (l *Ledger) content() (data []byte, err error) {
	if l.dropDead(); len(l.held)+len(l.queue) == 0 {
		return nil, nil
	}
	if l.text == "" {
		if l.origin, err = currentOrigin(); err != nil {
			return nil, err
		}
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
