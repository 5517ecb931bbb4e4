package hostview

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestWhichViewsMayStore(t *testing.T) {
	const (
		root      = "1 0 8:1 / / rw - ext4 sda rw\n"
		image     = "1 0 0:50 / / rw - overlay overlay rw\n"
		dev       = "2 1 0:5 / /dev rw - devtmpfs udev rw\n"
		tmpfsDev  = "3 1 0:51 / /dev rw - tmpfs tmpfs rw\n"
		run       = "4 1 0:20 / /run rw - tmpfs tmpfs rw\n"
		hostState = "5 1 0:20 /accelgate /run/accelgate rw - tmpfs tmpfs rw\n"
	)
	parse := func(text string) []*mountinfo.Info {
		mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(text), nil)
		if err != nil {
			t.Fatal(err)
		}
		return mounts
	}
	for name, c := range map[string]struct {
		own, host string
		stores    bool
	}{
		"a service with its own mount namespace": {dev + root + run, root + dev + run, true},
		"a sandbox":                              {root + dev + run + tmpfsDev, root + dev + run, false},
		"a container with the host's state_dir":  {image + dev + hostState, root + dev + run, false},
		"a container with its own state_dir":     {image + dev, root + dev + run, true},
		"a host that is itself a container":      {image + tmpfsDev, image + tmpfsDev, true},
		"such a host that mounted devtmpfs":      {image + tmpfsDev + dev, image + tmpfsDev, true},
	} {
		if err := compare(parse(c.own), parse(c.host), "/run/accelgate"); (err == nil) != c.stores {
			t.Errorf("%s: %v", name, err)
		}
	}
}
