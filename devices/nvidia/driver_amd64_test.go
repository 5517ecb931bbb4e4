package nvidia

import (
	"testing"

	"accelgate/internal/testrig/machine"
)

func TestThirtyTwoBitCopiesAreKeptApart(t *testing.T) {
	m := machine.New(t)
	m.CompileLibrary("/usr/lib64/libcuda.so."+version, "libcuda.so.1", "")
	m.CompileLibrary("/usr/lib/libcuda.so."+version, "libcuda.so.1", "", "-m32")
	expectLines(t, describe(t, m),
		"/usr/lib/libcuda.so.$V [libcuda.so.1 libcuda.so] [compat32]",
		"/usr/lib64/libcuda.so.$V [libcuda.so.1 libcuda.so] [compute]")
}
