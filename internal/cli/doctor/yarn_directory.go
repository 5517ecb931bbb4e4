package doctor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"accelgate/internal/hadoop/hadoopconf"
)

// maxFaults keeps one bad ${…}, used everywhere, from filling the screen.
const maxFaults = 10

// A directory is a Hadoop configuration directory, as each of its readers sees it.
// A property in a file that its reader does not load does nothing.
type directory struct {
	dir string
	// written has every property of every file, and the job's, in force or not.
	written []hadoopconf.Property
	files   hadoopconf.Directory

	daemon, node, scheduler, job view
	// faults are what would stop Hadoop reading the files.
	faults []Finding
}

// A view is the files that one part of YARN loads.
type view struct {
	hadoopconf.Config
	directory *directory
	// home is the file for a property that no file sets yet.
	home string
}

func readDirectory(dir string, job []hadoopconf.Property) *directory {
	names := append(hadoopconf.DaemonFiles(), hadoopconf.NodeResources, hadoopconf.CapacityScheduler, hadoopconf.MapredSite)
	files, faults := hadoopconf.ReadDirectory(dir, names...)
	f := &directory{dir: dir, files: files}
	for _, err := range faults {
		f.fault(err)
	}
	if len(files) == 0 {
		f.faults = append(f.faults, Finding{
			ID: "yarn.file", Severity: Error, File: f.path(hadoopconf.YarnSite),
			Message: fmt.Sprintf("%q has no %s, nor any other of Hadoop's files", dir, hadoopconf.YarnSite),
			Fix:     "give --hadoop-conf the NodeManager's configuration directory, often /etc/hadoop/conf or $HADOOP_HOME/etc/hadoop",
		})
	}
	for _, name := range names {
		f.written = append(f.written, files[name]...)
	}
	f.written = append(f.written, job...)
	with := func(home string, more ...[]hadoopconf.Property) view {
		return view{files.View(os.LookupEnv, more...), f, home}
	}
	f.daemon = with(hadoopconf.YarnSite)
	f.node = with(hadoopconf.NodeResources, files[hadoopconf.NodeResources])
	f.scheduler = with(hadoopconf.CapacityScheduler, files[hadoopconf.CapacityScheduler])
	f.job = with(hadoopconf.MapredSite, files[hadoopconf.MapredSite], job)
	return f
}

func (f *directory) hasFile(name string) bool {
	_, present := f.files[name]
	return present
}

func (f *directory) path(name string) string { return filepath.Join(f.dir, name) }

func (f *directory) fault(err error) {
	finding := Finding{
		ID: "yarn.file", Severity: Error, Message: err.Error(), Fix: "fix the file, then run doctor again for the other checks",
	}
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
