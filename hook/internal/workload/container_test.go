package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant/lease"
	"accelgate/internal/inventory"
	"accelgate/internal/testrig"
)

// newConfig has two GPUs, and a fresh inventory cache.
func newConfig(t *testing.T) (*testrig.Host, *config.Config) {
	host := testrig.NewHost(t, 2, 0)
	cfg, err := config.Load(host.Config)
	testrig.Check(t, err)
	static, err := cfg.StaticDevices()
	testrig.Check(t, err)
	_, err = inventory.Rebuild(t.Context(), cfg, time.Now(), func(context.Context, *config.Config) devices.Inventory {
		return devices.Inventory{Devices: static}
	})
	testrig.Check(t, err)
	return host, cfg
}

func newContainer(t *testing.T, request string) Container {
	spec, err := ocispec.Parse(fmt.Appendf(nil, `{
		"root": {"path": "rootfs", "readonly": true},
		"process": {"args": ["python", "train.py"], "user": {"uid": 1000}, "env": ["ACCELGATE_DEVICES=%s"]},
		"mounts": [
			{"destination": "tmp/", "type": "tmpfs", "source": "tmpfs"},
			{"destination": "/data", "source": "volume", "options": ["rbind"]}
		]}`, request))
	testrig.Check(t, err)
	return Container{ID: "one", Bundle: testrig.Dir(t), Spec: spec}
}

func admit(cfg *config.Config, c Container) error {
	wanted, err := c.Request(cfg)
	if err != nil {
		return err
	}
	holder := c.Holder()
	holder.Pid = os.Getpid()
	_, err = c.Admit(cfg, wanted, holder, false)
	return err
}

func TestTheHolderDescribesTheContainer(t *testing.T) {
	c := newContainer(t, "")
	want := lease.Holder{Key: Key(c.Bundle+"/", "one"), Container: "one", Command: "python train.py", User: "1000", Type: lease.Container}
	if got := c.Holder(); !reflect.DeepEqual(got, want) || got.Key == newContainer(t, "").Holder().Key {
		t.Errorf("got %+v", got)
	}
}

func TestTheImageHasHostPathsAndOnlyBindSources(t *testing.T) {
	c := newContainer(t, "")
	image := c.image(true)
	want := []devices.Mount{{Destination: "/tmp"}, {Source: c.Bundle + "/volume", Destination: "/data"}}
	if image.Root != c.Bundle+"/rootfs" || !image.ReadOnly || !image.FixedEnv || !reflect.DeepEqual(image.Mounts, want) {
		t.Errorf("got %+v", image)
	}
}

func TestExtendKeepsTheEarlierDevices(t *testing.T) {
	for extend, leased := range map[bool]int{false: 1, true: 2} {
		host, cfg := newConfig(t)
		first, second := newContainer(t, "gpu=0"), newContainer(t, "gpu=1")
		second.Bundle, second.Extend = first.Bundle, extend
		for _, c := range []Container{first, second} {
			err := admit(cfg, c)
			testrig.Check(t, err)
		}
		if leases := host.Leases(t); len(leases) != 1 || len(leases[0].Devices) != leased {
			t.Errorf("with Extend %t the leases are %+v", extend, leases)
		}
	}
}

func TestARefusalIsLoggedAndLeasesNothing(t *testing.T) {
	host, cfg := newConfig(t)
	linked := newContainer(t, "gpu=0")
	testrig.Check(t, os.Mkdir(linked.Bundle+"/rootfs", 0o755))
	testrig.Check(t, os.Symlink("/tmp", linked.Bundle+"/rootfs/dev"))
	for phrase, c := range map[string]Container{"tpu": newContainer(t, "tpu=0"), "is a link": linked} {
		if err := admit(cfg, c); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
		testrig.Run(t, "grep", "-rq", phrase, host.StateDir).Must(t)
	}
	host.CheckNoLeases(t)
}

func TestRemainingReadsTheKeysOfEarlierBundles(t *testing.T) {
	var got Remaining
	testrig.Check(t, json.Unmarshal([]byte(`{"unmade":[{"path":"/a"}],"unlisted":[{"path":"/b"}]}`), &got))
	if want := (Remaining{Nodes: []devices.Node{{Path: "/a"}},
		DeviceAllow: []devices.Node{{Path: "/b"}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestTheOwnerAnnotationCountsOnlyWhereAnnotationsAreAccepted(t *testing.T) {
	for accepted, want := range map[bool]string{true: "alice", false: ""} {
		_, cfg := newConfig(t)
		cfg.Policy.AcceptAnnotation = accepted
		c := newContainer(t, "gpu=0")
		c.Spec.Annotations = map[string]string{lease.OwnerKey: "alice"}
		testrig.Check(t, admit(cfg, c))
		ledger, err := lease.Read(cfg)
		testrig.Check(t, err)
		if got := ledger.Live()[0].Owner; got != want {
			t.Errorf("with accept_annotation = %t the owner is %q, want %q", accepted, got, want)
		}
	}
}
