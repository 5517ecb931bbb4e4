// Package early takes the wrapper's shortcut before the other packages are initialized.
package early

import "accelgate/internal/apply/shortcut"

func init() { shortcut.Take() } //nolint:gochecknoinits // main would be too late
