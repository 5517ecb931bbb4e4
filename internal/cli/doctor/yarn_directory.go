package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"accelgate/internal/hadoop/hadoopconf"
)

const (
	coreSite          = "core-site.xml"
	yarnSite          = "yarn-site.xml"
	resourceTypes     = "resource-types.xml"
	nodeResources     = "node-resources.xml"
	capacityScheduler = "capacity-scheduler.xml"
	mapredSite        = "mapred-site.xml"
)

// maxFaults keeps one bad variable, used everywhere, from filling the screen.
const maxFaults = 10

// A directory is a Hadoop configuration directory, as each of its readers sees it.
// A property in a file that its reader does not load does nothing.
type directory struct {
	dir string
	// written has every property of every file, and the job's, in force or not.
	written []hadoopconf.Property
	present map[string]bool

	daemon, node, scheduler, job view
	// faults are what would stop Hadoop reading the files.
	faults []Finding
}

// A view is the files that one part of YARN loads.
type view struct {
	hadoopconf.Config
	directory *directory
}

func readDirectory(dir string, job []hadoopconf.Property) *directory {
	f := &directory{dir: dir, present: map[string]bool{}}
	files := map[string][]hadoopconf.Property{}
	for _, name := range []string{coreSite, yarnSite, resourceTypes, nodeResources, capacityScheduler, mapredSite} {
		properties, err := hadoopconf.Read(f.path(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			f.fault(err)
		}
		f.present[name], files[name] = true, properties
		f.written = append(f.written, properties...)
	}
	if len(f.present) == 0 {
		f.faults = append(f.faults, Finding{
			ID: "yarn.file", Severity: Error, File: f.path(yarnSite),
			Message: fmt.Sprintf("%q has no %s, nor any other of Hadoop's files", dir, yarnSite),
			Fix:     "give --hadoop-conf the NodeManager's configuration directory, often /etc/hadoop/conf or $HADOOP_HOME/etc/hadoop",
		})
	}
	f.written = append(f.written, job...)
	common := slices.Concat(files[coreSite], files[yarnSite], files[resourceTypes])
	with := func(more ...[]hadoopconf.Property) view {
		return view{hadoopconf.Merge(os.LookupEnv, common, slices.Concat(more...)), f}
	}
	f.daemon = with()
	f.node = with(files[nodeResources])
	f.scheduler = with(files[capacityScheduler])
	f.job = with(files[mapredSite], job)
	return f
}

func (f *directory) path(name string) string { return filepath.Join(f.dir, name) }

func (f *directory) fault(err error) {
	finding := Finding{ID: "yarn.file", Severity: Error, Message: err.Error(), Fix: "fix the file, then run doctor again for the other checks"}
	if placed, ok := errors.AsType[*hadoopconf.Error](err); ok {
		finding.File, finding.Line = placed.File, placed.Line
	}
	if len(f.faults) < maxFaults && !slices.Contains(f.faults, finding) {
		f.faults = append(f.faults, finding)
	}
}

// get returns the value in force. One that cannot be expanded is a fault of the directory.
func (v view) get(name string) hadoopconf.Property {
	property, err := v.Get(name)
	if err != nil {
		v.directory.fault(err)
	}
	return property
}
