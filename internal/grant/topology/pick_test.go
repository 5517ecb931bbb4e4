package topology

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"accelgate/devices"
)

// server has two GPUs on each switch, and four on each NUMA node.
func server(gpus int) []devices.Device {
	list := make([]devices.Device, gpus)
	for i := range list {
		list[i] = devices.Device{
			Index: i, PCI: fmt.Sprint("gpu", i), NUMANode: new(i / 4),
			Bridges: []string{fmt.Sprint("root", i/2), fmt.Sprint("port", i)}, Links: map[string]int{},
		}
	}
	return list
}

func link(list []devices.Device, a, b, links int) {
	list[a].Links[list[b].PCI], list[b].Links[list[a].PCI] = links, links
}

func TestPick(t *testing.T) {
	linked, mixed := server(8), server(4)
	link(linked, 1, 6, 1)
	mixed[1].Vendor, mixed[3].Vendor = "amd", "intel"
	for name, c := range map[string]struct {
		free []devices.Device
		want []int
	}{
		"a link beats a switch":             {linked, []int{1, 6}},
		"a switch beats a NUMA node":        {server(8)[1:4], []int{1, 2}},
		"a NUMA node beats nothing":         {slices.Delete(server(7)[3:], 2, 3), []int{1, 2}},
		"one GPU does not split a pair":     {server(3), []int{2}},
		"a pair does not split a NUMA node": {server(6), []int{4, 5}},
		"vendors are not mixed":             {mixed, []int{0, 2}},
		"equals go in order":                {make([]devices.Device, 500), []int{0, 1, 2}},
		"all of them":                       {server(2), []int{0, 1}},
	} {
		if got := Pick(c.free, len(c.want)); !slices.Equal(got, c.want) {
			t.Errorf("%s: picked %v, want %v", name, got, c.want)
		}
	}
}

func TestALargeMachineGetsItsLinkedGroup(t *testing.T) {
	free, want := server(64), []int{3, 11, 19, 27, 35, 43, 51, 63}
	for i, a := range want {
		for _, b := range want[:i] {
			link(free, a, b, 2)
		}
	}
	if got := Pick(free, len(want)); !slices.Equal(got, want) {
		t.Errorf("picked %v, want %v", got, want)
	}
	if got := Pick(server(100), 70); len(slices.Compact(got)) != 70 {
		t.Errorf("picked %v, want 70 devices", got)
	}
}

// merit measures a set afresh, measure by measure, as the manual ranks them.
func merit(set []devices.Device) []int {
	total := make([]int, 4)
	for i, a := range set {
		for _, b := range set[:i] {
			if a.Vendor == b.Vendor {
				total[0]++
			}
			total[1] += a.Links[b.PCI]
			for _, bridge := range a.Bridges {
				if slices.Contains(b.Bridges, bridge) {
					total[2]++
				}
			}
			if a.NUMANode != nil && b.NUMANode != nil && *a.NUMANode == *b.NUMANode {
				total[3]++
			}
		}
	}
	return total
}

// rank is the merit of what is taken, then of what is left.
func rank(free []devices.Device, taken func(int) bool) (size int, ranking []int) {
	var in, out []devices.Device
	for i, device := range free {
		if taken(i) {
			in = append(in, device)
		} else {
			out = append(out, device)
		}
	}
	return len(in), append(merit(in), merit(out)...)
}

func drawMachine(t *rapid.T) []devices.Device {
	free := server(rapid.IntRange(1, 10).Draw(t, "devices"))
	for i := range free {
		free[i].Vendor = rapid.SampledFrom([]string{"nvidia", "nvidia", "nvidia", "amd"}).Draw(t, "vendor")
		free[i].NUMANode = rapid.Ptr(rapid.IntRange(0, 1), true).Draw(t, "numa")
		free[i].Bridges = nil
		path := ""
		for _, turn := range rapid.SliceOfN(rapid.IntRange(0, 1), 0, 3).Draw(t, "bridges") {
			path += fmt.Sprint(turn)
			free[i].Bridges = append(free[i].Bridges, path)
		}
		for peer := range i {
			link(free, i, peer, rapid.SampledFrom([]int{0, 0, 0, 1, 2, 18}).Draw(t, "links"))
		}
	}
	return free
}

func TestPickIsAsGoodAsBruteForce(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000"} {
		if option := flag.Lookup(name); option.Value.String() == option.DefValue {
			if err := option.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		free := drawMachine(t)
		count := rapid.IntRange(1, len(free)).Draw(t, "count")
		picked := Pick(free, count)
		size, got := rank(free, func(i int) bool { return slices.Contains(picked, i) })
		if size != count || len(picked) != count {
			t.Fatalf("picked %v, want %d devices", picked, count)
		}
		for set := range 1 << len(free) {
			if size, other := rank(free, func(i int) bool { return set>>i&1 == 1 }); size == count && slices.Compare(other, got) > 0 {
				t.Fatalf("picked %v, which ranks %v; the set %b ranks %v", picked, got, set, other)
			}
		}
	})
}

func BenchmarkPick(b *testing.B) {
	for _, c := range [][2]int{{8, 4}, {16, 8}, {64, 1}, {64, 8}} {
		b.Run(fmt.Sprintf("%d of %d", c[1], c[0]), func(b *testing.B) {
			for free := server(c[0]); b.Loop(); {
				Pick(free, c[1])
			}
		})
	}
}
