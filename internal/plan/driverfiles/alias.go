package driverfiles

// Former names, until their callers have moved.
var (
	Stage        = Snapshot
	ErrNotStaged = ErrNoSnapshot
)
