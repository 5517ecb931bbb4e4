package ocispec

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"strconv"

	"accelgate/internal/sys/safefs"
	"accelgate/internal/text/textfile"
)

// appliedAnnotation names the undo file: a file in the bundle that lists our edits. The list is not in the
// annotation itself, because an image or a pod can set annotations, and could then make us remove a mount
// or a rule that confines it.
const appliedAnnotation = "accelgate.applied"

// Bundle is a spec on disk, without what an earlier create added to it.
type Bundle struct {
	Dir string
	*Spec
	earlier string // the undo file of that create
}

// Applied reports whether the wrapper has put a plan in the spec.
func (s *Spec) Applied() bool { return s.Annotations[appliedAnnotation] != "" }

// OpenBundle reads the bundle's spec, and undoes the edits of an earlier Save.
func OpenBundle(dir string) (*Bundle, error) {
	spec, err := Read(dir)
	if err != nil || !spec.Applied() {
		return &Bundle{Dir: dir, Spec: spec}, err
	}
	bundle := &Bundle{Dir: dir}
	var edits Edits
	if bundle.earlier, edits, err = readUndoFile(dir, spec.Annotations[appliedAnnotation]); err != nil {
		return nil, fmt.Errorf("%s has the annotation %s, but its undo file is missing or damaged: %w; "+
			"write the spec again without that annotation",
			File(dir), appliedAnnotation, err)
	}
	err = spec.edit(func(root *object) {
		edits.change(root, removing)
		delete(root.child("annotations").members, appliedAnnotation)
	})
	if err == nil {
		bundle.Spec, err = Parse(spec.raw)
	}
	return bundle, err
}

func undoFile(dir string, number uint64) string {
	return filepath.Join(dir, ".accelgate-"+strconv.FormatUint(number, 10)+".json")
}

func readUndoFile(dir, annotation string) (path string, edits Edits, err error) {
	number, err := strconv.ParseUint(annotation, 10, 64)
	if err != nil {
		return "", edits, fmt.Errorf("%.60q is not the number of an undo file", annotation)
	}
	path = undoFile(dir, number)
	text, err := textfile.Read(path, maxSpecBytes)
	if err == nil {
		err = json.Unmarshal([]byte(text), &edits)
	}
	return path, edits, err
}

// Restore writes the spec without the earlier edits. One that had none is not touched.
func (b *Bundle) Restore() error {
	if b.earlier == "" {
		return nil
	}
	return b.replace("")
}

// Save writes the spec with the edits, in place of the earlier ones. The undo file is written first and
// named after its content, so a kill at any point leaves a complete spec whose undo file exists.
func (b *Bundle) Save(edits Edits) error {
	text, err := json.Marshal(edits)
	if err != nil {
		return err
	}
	hash := fnv.New64a()
	hash.Write(text)
	err = b.edit(func(root *object) {
		edits.change(root, adding)
		root.child("annotations").members[appliedAnnotation] = quote(strconv.FormatUint(hash.Sum64(), 10))
	})
	if err != nil {
		return fmt.Errorf("%s: %w", File(b.Dir), err)
	}
	undo := undoFile(b.Dir, hash.Sum64())
	if undo == b.earlier {
		return b.replace(undo)
	}
	if err := safefs.WriteFile(undo, text, 0o644); err != nil {
		return err
	}
	return b.replace(undo)
}

// replace writes the spec, and removes whichever undo file the spec on disk does not name.
func (b *Bundle) replace(undo string) error {
	err := safefs.WriteFile(File(b.Dir), b.raw, 0o644)
	unused := b.earlier
	if err != nil {
		unused = undo
	}
	if unused == "" || undo == b.earlier {
		return err
	}
	return errors.Join(err, os.Remove(unused))
}
