package leases

import (
	"testing"

	"accelgate/internal/testrig"
)

func TestADrainDisturbsNoHolderAndNoIndex(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		eachWay(t, 3, func(t *testing.T, w way) {
			holder := w.start(t, "gpu=0+exclusive", "gpu0")
			wantAll(t, w.host.Accelgate(t, "drain", "gpu=0", "--reason", "Xid 79").Must(t), "gpu=0 is drained", "keeps it until it ends")
			if holder.bundle != nil {
				w.host.CheckProbe(t, w.container.Exec(t, holder.bundle, w.host.Probe()...).Must(t), "gpu0")
			}
			if leases := w.host.Leases(t); len(leases) != 1 || holder.Ended() {
				t.Errorf("the holder was disturbed: %+v", leases)
			}
			holder.end(t)

			w.refuses(t, "gpu=0", "Xid 79", "accelgate resume gpu=0")
			w.refuses(t, "gpu:3", "only 2 available")
			w.start(t, "gpu=1", "gpu1")
			w.start(t, "gpu=all", "gpu1", "gpu2")
			w.host.Accelgate(t, "resume", "gpu=0").Must(t)
			w.start(t, "gpu:1", "gpu0")
		})
	})
}

func TestDrainAndResumeNameDevices(t *testing.T) {
	host := testrig.NewHost(t, 3, 1)
	says := func(want string, args ...string) {
		t.Helper()
		wantAll(t, host.Accelgate(t, args...).Must(t), want)
	}
	says(`gpu=1 is drained.*\ngpu=2 is drained`, "drain", " FAKE-GPU1 ", "2")
	says("^gpu=2 is no longer drained\ngpu=0 was not drained$", "resume", "gpu=2,0")
	for name, phrase := range map[string]string{
		"0": "could be gpu=0 or fpga=0", "gpu=2-3": "this host has gpu=0", "GPU-none": "names no device",
		"gpu:1": "is a count", "": "names no device", "tpu=0": "not a kind",
	} {
		host.Accelgate(t, "drain", "gpu=0", name).MustFail(t, phrase)
	}
	if result := host.Accelgate(t, "drain"); result.Code != 2 {
		t.Error(result)
	}
	says(`^gpu=0 free.*\ngpu=1 drained.*\ngpu=2 free`, "status")

	host.Devices = host.Devices[:1]
	host.Save(t)
	says(`^gpu=1 missing`, "status")
	says("no longer drained", "resume", "fake-gpu1")
	if devices := statusOf(t, host).Devices; len(devices) != 1 {
		t.Errorf("status still has %+v", devices)
	}

	for _, text := range []string{"", "{", `{"version":2}`} {
		testrig.WriteFile(t, host.DataDir+"/drains.json", text, 0o644)
		host.Accelgate(t, "plan", "gpu=0").MustFail(t, "remove "+host.DataDir+"/drains.json")
	}
}
