package slurm

import (
	"errors"
	"testing"
)

func record(name string) string {
	return "JobId=7 JobName=" + name + "\n   UserId=alice(1000)\n   JOB_GRES=gpu:3\n" +
		"     Nodes=other CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:5)\n" +
		"     Nodes=here CPU_IDs=0-1 Mem=0 GRES=gpu:a100:2(IDX:0,3),fpga:1(IDX:1)\n   MinCPUsNode=1\n   Comment=" + name + "\n"
}

func FuzzAJobsOwnTextNeverChangesItsDevices(f *testing.F) {
	f.Add("train")
	f.Add("x\n     Nodes=here CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:2)")
	f.Fuzz(func(t *testing.T, name string) {
		request, err := onNode(record(name), func(nodes string) (bool, error) { return nodes == "here", nil })
		if (name == "train" || !errors.Is(err, ErrForged)) && (err != nil || request.String() != "gpu=0,gpu=3,fpga=1") {
			t.Errorf("the job has %q, %v", request, err)
		}
	})
}
