package inventory

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/text/textfile"
	"accelgate/internal/version"
)

const (
	cacheName = "inventory.json"
	// cacheFormat changes with the meaning of the cache, or the layout of the driver snapshot that it names.
	cacheFormat   = 3
	maxCacheBytes = 16 << 20
	maxWatchBytes = 1 << 20
	// A tool that failed may work again with no file changing.
	lifetimeWithErrors = 5 * time.Minute
)

// cacheFile is the cache file. A cache from another release is rebuilt, so the format may change.
type cacheFile struct {
	// Built is in nanoseconds since 1970.
	Built int64 `json:"built"`
	// Fingerprint covers the inventory's own bytes too, so damage makes it stale.
	Fingerprint uint64          `json:"fingerprint"`
	Inventory   json.RawMessage `json:"inventory"`
}

func encode(cfg *config.Config, inv devices.Inventory) ([]byte, error) {
	raw, err := json.Marshal(inv)
	if err != nil {
		return nil, err
	}
	return json.Marshal(cacheFile{Built: time.Now().UnixNano(), Fingerprint: fingerprint(cfg, inv.Watch, raw), Inventory: raw})
}

// split reads what encode wrote. json.Unmarshal would scan the inventory twice only to find its end.
func (c *cacheFile) split(text []byte) error {
	head, rest, _ := bytes.Cut(text, []byte(`"inventory":`))
	c.Inventory = bytes.TrimSuffix(rest, []byte("}"))
	_, err := fmt.Sscanf(string(head), `{"built":%d,"fingerprint":%d,`, &c.Built, &c.Fingerprint)
	return err
}

// readFresh returns the cache in the directory, if it was built since then and is still valid.
func readFresh(cfg *config.Config, dir string, since time.Time) (inv devices.Inventory, fresh bool) {
	file, err := os.Open(filepath.Join(dir, cacheName))
	if err != nil {
		return inv, false
	}
	defer file.Close()
	var cached cacheFile
	text, err := textfile.ReadAll(file, file.Name(), maxCacheBytes)
	if err != nil || cached.split(text) != nil || json.Unmarshal(cached.Inventory, &inv) != nil {
		return devices.Inventory{}, false
	}
	built := time.Unix(0, cached.Built)
	// A cache from the future, after the clock was set back, must not keep discovery from running again.
	if built.Before(since) || since.Unix() > 0 && built.After(time.Now()) || hasErrors(inv) && time.Since(built).Abs() > lifetimeWithErrors {
		return inv, false
	}
	return inv, cached.Fingerprint == fingerprint(cfg, inv.Watch, cached.Inventory)
}

func hasErrors(inv devices.Inventory) bool {
	return len(inv.Problems) > 0 ||
		slices.ContainsFunc(inv.Devices, func(d devices.Device) bool { return d.Problem != "" }) ||
		slices.ContainsFunc(inv.Drivers, func(d devices.Driver) bool { return d.Problem != "" })
}

func fingerprint(cfg *config.Config, watched []devices.Watch, inventory []byte) uint64 {
	const bootID = "/proc/sys/kernel/random/boot_id"
	hash := fnv.New64a()
	hash.Write(inventory)
	fmt.Fprintln(hash, version.Version, cacheFormat, cfg.Digest())
	stampContent(hash, bootID)
	if cfg.Discovery.Root != "/" {
		stampContent(hash, filepath.Join(cfg.Discovery.Root, bootID))
	}
	for _, watch := range watched {
		var stat syscall.Stat_t
		if watch.Content {
			stampContent(hash, watch.Path)
		} else {
			fmt.Fprintln(hash, syscall.Stat(watch.Path, &stat), stat.Ino, stat.Size, stat.Ctim)
		}
	}
	return hash.Sum64()
}

// stampContent writes a file's bytes, a directory's names, or why there are none.
func stampContent(hash io.Writer, path string) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if os.IsNotExist(err) { // as empty: NVIDIA's directory of MIG instances comes and goes while a GPU is idle
		fmt.Fprintf(hash, "%q %q %v\n", "", []string{}, nil)
		return
	} else if err != nil {
		fmt.Fprintln(hash, err)
		return
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxWatchBytes))
	var names []string
	if err != nil {
		names, err = file.Readdirnames(0)
		slices.Sort(names)
	}
	fmt.Fprintf(hash, "%q %q %v\n", content, names, err)
}
