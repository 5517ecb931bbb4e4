package lease

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

var errAborted = errors.New("another writer aborted this change of the ledger")

// transaction keeps a writer that has lost the lock from overwriting a newer ledger.
//
// Each writer creates a directory of its own, then removes those of all other writers, and only
// then reads the ledger. It commits by a rename out of its directory, or into it, which the kernel
// refuses once that directory is gone.
//
// For example, A reads that gpu=0 is free, and is stopped. B takes over the lock, removes A's
// directory and leases gpu=0. When A continues, its rename fails, so it starts again and sees B's
// lease. Had A's rename come before the removal, B would have read A's lease instead.
type transaction struct{ dir string }

// transact runs work in a new transaction, whose directory is in parent.
func transact(parent string, work func(transaction) error) error {
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return explainLockError(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // the next writer removes what is left
	entries, err := os.ReadDir(parent)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() || entry.Name() == filepath.Base(dir) {
			continue
		}
		if err := os.RemoveAll(filepath.Join(parent, entry.Name())); errors.Is(err, fs.ErrExist) {
			return errAborted // ENOTEMPTY: its writer is still running
		} else if err != nil {
			return err
		}
	}
	return work(transaction{dir})
}

// check fails if the transaction has been aborted.
func (tx transaction) check() error {
	_, err := os.Lstat(tx.dir)
	return abortedIfMissing(err)
}

// replace commits new content to a file that any user may read.
func (tx transaction) replace(path string, data []byte) error {
	temporary := filepath.Join(tx.dir, "new")
	err := os.WriteFile(temporary, data, 0o600)
	if err == nil {
		err = os.Chmod(temporary, 0o644)
	}
	if err == nil {
		err = os.Rename(temporary, path)
	}
	return abortedIfMissing(err)
}

// remove commits the removal of a file.
func (tx transaction) remove(path string) error {
	return abortedIfMissing(os.Rename(path, filepath.Join(tx.dir, "old")))
}

func abortedIfMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errAborted
	}
	return err
}
