package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/testrig"
)

const (
	yarnSite  = "yarn-site.xml"
	types     = "resource-types.xml"
	nodeFile  = "node-resources.xml"
	scheduler = "capacity-scheduler.xml"
	mapred    = "mapred-site.xml"
	cfg       = "container-executor.cfg"

	longMax     = "9223372036854775807"
	mapLicences = "mapreduce.map.resource.licences="
	mapGPUs     = "mapreduce.map.resource.yarn.io/gpu="
	calculator  = "yarn.scheduler.capacity.resource-calculator"
	dominant    = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
	plugins     = "yarn.nodemanager.resource-plugins"
)

// An edit changes one file of a directory. With no old text, it removes the file.
type edit struct{ file, old, with string }

func add(file, name, value string) edit {
	return edit{file, "</configuration>", fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\n</configuration>", name, value)}
}

func (e edit) apply(t *testing.T, dir string) {
	t.Helper()
	path := filepath.Join(dir, e.file)
	if e.old == "" {
		testrig.Check(t, os.Remove(path))
		return
	}
	text := testrig.ReadFile(t, path)
	if !strings.Contains(text, e.old) {
		t.Fatalf("%s lacks %q:\n%s", e.file, e.old, text)
	}
	write(t, path, strings.Replace(text, e.old, e.with, 1))
}

func workingDirectory(t *testing.T, edits ...edit) string {
	t.Helper()
	dir := testrig.Dir(t)
	testrig.Check(t, os.CopyFS(dir, os.DirFS("../../testdata/hadoop-conf/working")))
	for _, edit := range edits {
		edit.apply(t, dir)
	}
	return dir
}

func hadoopArgs(dir, job string) []string {
	args := []string{"--hadoop-conf", dir}
	for setting := range strings.FieldsSeq(job) {
		args = append(args, "-D", setting)
	}
	return args
}

func TestWorkingDirectoriesHaveNoFinding(t *testing.T) {
	host := newHost(t).withDevices(t)
	for name, test := range map[string]struct {
		edits []edit
		job   string
	}{
		"as it is":                               {},
		"a worker has no capacity-scheduler.xml": {edits: []edit{{file: scheduler}}},
		"accelgate's device plugins in place of Hadoop's": {edits: []edit{
			{yarnSite, "yarn.io/gpu,yarn.io/fpga", ""}, {cfg, "[gpu]", "[devices]"}, {types, "fpga,", "fpga,example.org/fpga,"},
			add(yarnSite, hadoopconf.KeyDeviceFramework, "true"), add(yarnSite, "accelgate.yarn.fpga.resource-name", "example.org/fpga"),
			add(yarnSite, hadoopconf.KeyDeviceClasses, "accelgate.yarn.AccelgateGpuPlugin,accelgate.yarn.AccelgateFpgaPlugin"),
		}},
		"the fair scheduler needs no calculator": {edits: []edit{
			{file: scheduler},
			add(yarnSite, "yarn.resourcemanager.scheduler.class", "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"),
		}},
		"all in yarn-site.xml": {edits: []edit{
			{file: scheduler}, {file: types}, add(yarnSite, calculator, dominant), add(yarnSite, "yarn.resource-types", "yarn.io/gpu, yarn.io/fpga"),
		}},
		"through a ${…}":                 {edits: []edit{{types, "yarn.io/gpu,", "${device},"}, add(yarnSite, "device", "${env.UNSET_HERE:-yarn.io/gpu}")}},
		"an empty value changes nothing": {edits: []edit{add(scheduler, calculator, "")}},
		"a final value outlives a wrong one": {edits: []edit{
			{scheduler, "</value>", "</value><final>true</final>"}, add(scheduler, calculator, "wrong"),
		}},
		"blanks where Hadoop trims": {edits: []edit{
			{scheduler, dominant, "\n " + dominant + "\n"}, {yarnSite, "gpu,yarn", "gpu ,\n yarn"}, {yarnSite, "0:0,1:1", " 0:0 , 1:1 ,"},
		}},
		"slashes around the cgroup paths": {edits: []edit{{cfg, "=yarn\n", "=/yarn/\n"}, {cfg, "fs/cgroup", "fs/cgroup/"}}},
		"the default hierarchy":           {edits: []edit{{yarnSite, "<value>/yarn</value>", ""}, {cfg, "=yarn\n", "=hadoop-yarn\n"}}},
		"no mount-path":                   {edits: []edit{{yarnSite, "<value>/sys/fs/cgroup</value>", ""}}},
		"some of the devices":             {edits: []edit{{yarnSite, "0:0,1:1", "1:1"}, {yarnSite, ">auto<", ">1<"}}},
		"units that convert":              {job: mapLicences + "5000m " + mapGPUs + "2000m"},
		"a huge amount, never converted":  {edits: []edit{{nodeFile, ">40<", ">" + longMax + "<"}}, job: mapLicences + "5"},
		"Spark shares a GPU among tasks": {
			edits: []edit{{file: mapred}},
			job:   "spark.executor.resource.gpu.amount=1 spark.task.resource.gpu.amount=0.25 spark.yarn.executor.resource.yarn.io/fpga.amount=1",
		},
		"the distributed shell asks":      {edits: []edit{{file: mapred}}, job: "container_resources=memory-mb=128,yarn.io/gpu=1,yarn.io/fpga=1"},
		"a job cannot change the cluster": {job: plugins + "=none"},
	} {
		t.Run(name, func(t *testing.T) {
			report := host.doctor(t, hadoopArgs(workingDirectory(t, test.edits...), test.job)...)
			if found := report.troubles("yarn."); len(found) > 0 || report.exit != 0 {
				t.Errorf("exit %d with %+v", report.exit, report.troubles(""))
			}
		})
	}
}

func TestEachFaultIsFoundAndItsFixWorks(t *testing.T) {
	host := newHost(t).withDevices(t)
	for _, test := range []struct {
		id, name string
		edit     edit
		job      string
		at, says string
	}{
		{"resource-type", "gpu left out", edit{types, "yarn.io/gpu,", ""}, "", types + ":4", "yarn.io/gpu plugin is on"},
		{"resource-type", "fpga left out", edit{types, "yarn.io/fpga,", ""}, "", types + ":4", "yarn.io/fpga plugin is on"},
		{"resource-type", "no file", edit{file: types}, "", types, "not a declared resource type"},
		{"resource-type", "a later value wins", add(types, "yarn.resource-types", "licences"), "", types + ":11", "resource-types.xml:11 takes its place"},
		{"resource-type", "an earlier value is final", add(yarnSite, "yarn.resource-types", "licences</value><final>true</final><value>"), "", yarnSite + ":31", "yarn-site.xml:31 is final"},
		{"resource-type", "twice", edit{types, "licences<", "licences,yarn.io/gpu<"}, "", types + ":4", "declared twice"},
		{"resource-type", "a space for a comma", edit{types, "gpu,yarn", "gpu yarn"}, "", types + ":4", "may not be declared"},
		{"resource-type", "an unset variable", edit{types, "yarn.io/gpu,", "${device},"}, "", types + ":4", "neither these files nor this environment"},
		{"calculator", "the default", edit{scheduler, "Dominant", "Default"}, "", scheduler + ":4", "counts memory alone"},
		{"calculator", "no value", edit{scheduler, dominant, ""}, "", scheduler, "counts memory alone"},
		{"calculator", "a short name", edit{scheduler, dominant, "DominantResourceCalculator"}, "", scheduler + ":4", "full name"},
		{"plugin", "off", edit{yarnSite, "yarn.io/gpu,yarn.io/fpga", ""}, "", yarnSite, "yarn.io/gpu is declared"},
		{"plugin", "fpga off", edit{yarnSite, ",yarn.io/fpga", ""}, "", yarnSite + ":20", "yarn.io/fpga is declared"},
		{"plugin", "misspelt", edit{yarnSite, "yarn.io/gpu,", "yarn.io/GPU,"}, "", yarnSite + ":20", `no plugin "yarn.io/GPU"`},
		{"executor", "the default", edit{yarnSite, "AccelgateContainerExecutor", "DefaultContainerExecutor"}, "", yarnSite + ":4", "DefaultContainerExecutor"},
		{"module", "gpu false", edit{cfg, "[gpu]\nmodule.enabled=true", "[gpu]\nmodule.enabled=false"}, "", cfg + ":5", "[gpu]"},
		{"module", "no fpga section", edit{cfg, "[fpga]\nmodule.enabled=true", ""}, "", cfg, "[fpga]"},
		{"module", "device plugins", add(yarnSite, "yarn.nodemanager.pluggable-device-framework.enabled", "true"), "", cfg, "[devices]"},
		{"cgroups", "hierarchy", edit{cfg, "=yarn\n", "=hadoop-yarn\n"}, "", cfg + ":12", `is "yarn" (yarn-site.xml:16)`},
		{"cgroups", "the default hierarchy", edit{yarnSite, "<value>/yarn</value>", ""}, "", cfg + ":12", `"hadoop-yarn" (the default)`},
		{"cgroups", "root", edit{yarnSite, "/sys/fs/cgroup", "/cgroup"}, "", cfg + ":11", `"/cgroup"`},
		{"cgroups", "a padded hierarchy", edit{yarnSite, ">/yarn<", "> /yarn <"}, "", yarnSite + ":16", "as it stands"},
		{"group", "two groups", edit{cfg, "=hadoop", "=yarn"}, "", cfg + ":1", `yarn-site.xml:8 says "hadoop"`},
		{"group", "only a comment", edit{cfg, "=hadoop", "=#hadoop"}, "", cfg, "names no group"},
		{"allowed-devices", "no minors", edit{yarnSite, "0:0,1:1", "0,1"}, "", yarnSite + ":24", "INDEX:MINOR"},
		{"allowed-devices", "twice", edit{yarnSite, "0:0,1:1", "0:0,0:0"}, "", yarnSite + ":24", "twice"},
		{"allowed-devices", "auto in capitals", edit{yarnSite, "0:0,1:1", "AUTO"}, "", yarnSite + ":24", "INDEX:MINOR"},
		{"allowed-devices", "an absent gpu", edit{yarnSite, "1:1", "1:7"}, "", yarnSite + ":24", "minor 7"},
		{"allowed-devices", "crossed indices", edit{yarnSite, "0:0,1:1", "0:1,1:0"}, "", yarnSite + ":24", "index"},
		{"allowed-devices", "fpgas with a space", edit{yarnSite, ">auto<", ">0, 1<"}, "", yarnSite + ":28", "one-digit"},
		{"allowed-devices", "an absent fpga", edit{yarnSite, ">auto<", ">0,5<"}, "", yarnSite + ":28", "minor 5"},
		{"allowed-devices", "fpgas malformed", add(yarnSite, plugins+".fpga.available-devices", "acl0:243:0"), "", yarnSite + ":31", "NAME/MAJOR:MINOR"},
		{"allowed-devices", "fpgas of another major", add(yarnSite, plugins+".fpga.available-devices", "acl0/999:0"), "", yarnSite + ":31", "999"},
		{"units", "a node's amount in a job's unit", edit{nodeFile, ">40<", ">" + longMax + "<"}, mapLicences + "5000m", nodeFile + ":4", "9223372036854775 at most"},
		{"units", "a maximum in a job's unit", edit{types, ">100<", ">" + longMax + "<"}, mapLicences + "5000m", types + ":8", "the maximum"},
		{"units", "one above what converts", edit{nodeFile, ">40<", ">9223372036854776<"}, mapLicences + "5000m", nodeFile + ":4", "overflows"},
		{"units", "a node's amount in the declared unit", edit{nodeFile, ">40<", ">8192Pi<"}, "", nodeFile + ":4", "overflows"},
		{"units", "a node's amount past 64 bits", edit{nodeFile, ">40<", ">9223372036854775808<"}, "", nodeFile + ":4", "overflows"},
		{"units", "a padded amount", edit{nodeFile, ">40<", "> 40 <"}, "", nodeFile + ":4", "as it stands"},
		{"units", "a maximum past 64 bits", edit{types, ">100<", ">9223372036854775808<"}, "", types + ":8", "overflows"},
		{"units", "a maximum with a unit", edit{types, ">100<", ">1k<"}, "", types + ":8", "bare whole number"},
		{"units", "a request in the declared unit", edit{}, mapGPUs + "10000P", "", "overflows"},
		{"units", "half a gpu", edit{mapred, ">1<", ">500m<"}, "", mapred + ":4", "fraction"},
		{"units", "half a gpu for Spark", edit{}, "spark.executor.resource.gpu.amount=0.5", "", "whole numbers"},
		{"units", "half a gpu for the shell", edit{}, "container_resources=vcores=1,yarn.io/gpu=0.5", "", "whole numbers"},
		{"units", "an unknown unit", edit{}, mapLicences + "5GB", "", `unknown unit "GB"`},
		{"units", "a unit for gpus", add(types, "yarn.resource-types.yarn.io/gpu.units", "m"), "", types + ":11", "whole devices"},
		{"framework", "local", edit{mapred, ">yarn<", ">local<"}, "", mapred + ":11", "inside its client"},
		{"run-as-user", "banned", add(yarnSite, hadoopconf.KeyLocalUser, "yarn"), "", yarnSite + ":31", "banned"},
		{"maximum", "a request above it", edit{}, mapLicences + "101", types + ":8", "above the maximum of 100"},
	} {
		t.Run(test.id+"/"+test.name, func(t *testing.T) {
			dir := workingDirectory(t)
			if test.edit.file != "" {
				test.edit.apply(t, dir)
			}
			args := hadoopArgs(dir, test.job)
			report := host.doctor(t, args...)
			found := report.troubles("yarn.")
			if len(found) != 1 || found[0].ID != "yarn."+test.id || found[0].Severity != "error" || report.exit != 1 {
				t.Fatalf("exit %d with %+v", report.exit, found)
			}
			if at := strings.TrimPrefix(found[0].place(), dir+"/"); at != test.at || !strings.Contains(found[0].Message, test.says) {
				t.Errorf("at %q: %s\nwant %q at %q", at, found[0].Message, test.says, test.at)
			}
			args = append(args, paste(t, found[0].Fix)...)
			if report = host.doctor(t, args...); report.exit != 0 {
				t.Errorf("after\n%s\nthere is still %+v", found[0].Fix, report.troubles(""))
			}
		})
	}
}

func TestWarnings(t *testing.T) {
	host := newHost(t).withDevices(t)
	for name, test := range map[string]struct {
		edit          edit
		job, id, says string
	}{
		"a letter short":         {add(yarnSite, "yarn.nodemanager.resource-plugin", "x"), "", "yarn.typo", plugins + "<"},
		"capitals":               {add(scheduler, "YARN.Scheduler.Capacity.Resource_Calculator", "x"), "", "yarn.typo", calculator},
		"a declared type":        {add(nodeFile, "yarn.nodemanager.resource-types.licences", "1"), "", "yarn.typo", "resource-type.licences"},
		"no yarn.io":             {edit{}, "mapreduce.map.resource.gpu=1", "yarn.typo", mapGPUs + "1"},
		"in the executor's file": {edit{cfg, "min.user.id", "min.users.id"}, "", "yarn.typo", "min.user.id"},
		"a key below a section":  {edit{cfg, "[fpga]", "banned.users=eve\n[fpga]"}, "", "yarn.executor-config", "above the first"},
		"a quoted list":          {edit{cfg, "min.user.id", "banned.users=\"eve\"\nmin.user.id"}, "", "yarn.executor-config", "remove them"},
		"a key of Hadoop 1":      {edit{cfg, "min.user.id", "yarn.nodemanager.log-dirs=/logs\nmin.user.id"}, "", "yarn.executor-config", "remove it"},
		"no framework":           {edit{mapred, ">yarn<", "><"}, "", "yarn.framework", "<value>yarn<"},
		"more than the node has": {edit{}, mapGPUs + "8", "yarn.maximum", mapGPUs + "2"},
		"MapReduce's flag":       {edit{mapred, ">1<", ">0<"}, "", "yarn.job-request", "-D" + mapGPUs + "1"},
		"Spark's flag":           {edit{}, mapGPUs + "0", "yarn.job-request", "--conf spark.executor.resource.gpu.amount=1"},
		"the shell's flag":       {edit{}, mapGPUs + "0", "yarn.job-request", "-container_resources"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := workingDirectory(t)
			if test.edit.file != "" {
				test.edit.apply(t, dir)
			}
			report := host.doctor(t, hadoopArgs(dir, test.job)...)
			found := report.troubles("yarn.")
			if len(found) != 1 || found[0].ID != test.id || found[0].Severity != "warning" || !strings.Contains(found[0].Fix, test.says) || report.exit != 0 {
				t.Errorf("exit %d with %+v", report.exit, found)
			}
		})
	}
}

func TestFixesLeadFromNothingToAWorkingDirectory(t *testing.T) {
	host, dir := newHost(t), testrig.Dir(t)
	write(t, filepath.Join(dir, yarnSite), "<configuration>\n</configuration>\n")
	host.doctor(t, "--hadoop-conf", dir).one(t, "yarn.config", "warning", "neither")
	args := hadoopArgs(dir, mapGPUs+"1")
	for _, finding := range host.doctor(t, args...).troubles("yarn.") {
		paste(t, finding.Fix)
	}
	host.doctor(t, args...).one(t, "yarn.config", "ok", "yarn.io/gpu")
}

func TestAPropertyInTheWrongFileIsPointedOut(t *testing.T) {
	dir := workingDirectory(t, edit{file: scheduler}, add(mapred, calculator, dominant))
	newHost(t).doctor(t, "--hadoop-conf", dir).one(t, "yarn.calculator", "error", "mapred-site.xml:12 says")
}

func TestACopiedDirectoryOnALaptop(t *testing.T) {
	laptop := newHost(t).asNobody()
	laptop.env = append(laptop.env, "HADOOP_CONF_DIR="+workingDirectory(t))
	report := laptop.doctor(t)
	report.one(t, "yarn.config", "ok", "yarn.io/gpu and yarn.io/fpga")
	if report.exit != 0 {
		t.Errorf("exit %d with %+v", report.exit, report.troubles(""))
	}
	laptop.doctor(t, "--hadoop-conf", workingDirectory(t, edit{yarnSite, "0:0,1:1", "0;1"})).one(t, "yarn.allowed-devices", "error", "INDEX:MINOR")

	closed := workingDirectory(t)
	testrig.Check(t, os.Chmod(filepath.Join(closed, cfg), 0o400))
	laptop.doctor(t, "--hadoop-conf", closed).one(t, "yarn.executor-config", "warning", "not checked")
}

func TestTheExecutorTableTakesThePlaceOfTheCfg(t *testing.T) {
	host := newHost(t)
	host.configure(t, "[executor]\ngroup = \"hadoop\"\n[executor.cgroups]\nroot = \"/sys/fs/cgroup\"\nhierarchy = \"yarn\"\n[executor.gpu]\nenabled = true\n")
	finding := host.doctor(t, "--hadoop-conf", workingDirectory(t)).one(t, "yarn.module", "error", "[fpga]")
	if want := "in " + host.config + ", set under [executor.fpga]:\nenabled = true"; finding.Fix != want {
		t.Errorf("the fix is %q, want %q", finding.Fix, want)
	}
}

func TestUnreadableFilesAreNamedWithTheirLine(t *testing.T) {
	host := newHost(t)
	includeSelf := `<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="yarn-site.xml"/></configuration>`
	var manyTypes, manyRequests string
	for i := range 1025 {
		manyTypes += fmt.Sprintf("t%d,", i)
		manyRequests += fmt.Sprintf(`<property name="mapreduce.map.resource.t%d" value="1"/>`, i)
	}
	for name, test := range map[string]struct {
		edit     edit
		at, says string
	}{
		"malformed":      {edit{scheduler, "</name>", ""}, scheduler + ":6", "malformed XML"},
		"self-including": {edit{yarnSite, "</configuration>", includeSelf}, yarnSite + ":31", "includes itself"},
		"huge":           {edit{mapred, "</configuration>", strings.Repeat(" ", 9<<20)}, mapred, "8 MiB"},
		"a loop":         {edit{types, "licences</value>", `${a}</value></property><property name="a" value="${b}"/><property name="b" value="${a}">`}, types + ":4", "refer to each other"},
		"many types":     {edit{types, "licences<", manyTypes + "<"}, types + ":4", "more than 64 resource types"},
		"many requests":  {edit{mapred, "<configuration>", "<configuration>" + manyRequests}, mapred, "more than 1024 requests"},
		"the executor's": {edit{cfg, "=500", "=many"}, cfg + ":2", "whole number"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := workingDirectory(t, test.edit)
			report := host.doctor(t, "--hadoop-conf", dir)
			if found := report.one(t, "yarn.file", "error", test.says); found.place() != dir+"/"+test.at || len(report.troubles("yarn.")) != 1 {
				t.Errorf("want one finding at %s, got %+v", test.at, report.troubles("yarn."))
			}
		})
	}
	host.doctor(t, "--hadoop-conf", testrig.Dir(t)).one(t, "yarn.file", "error", "has no yarn-site.xml")
}

func TestFieldDirectories(t *testing.T) {
	host := newHost(t)
	want := map[string][]string{
		"working":          nil,
		"cpu-only":         {"yarn.config"},
		"custom-types":     {"yarn.config", "yarn.docker-policy"},
		"gpu-docker":       {"yarn.docker-policy", "yarn.fallback", "yarn.job-request", "yarn.typo"},
		"gpu-no-isolation": {"yarn.cgroups", "yarn.executor", "yarn.group", "yarn.job-request"},
	}
	for _, dir := range append(fieldFiles(t, "hadoop-conf/*"), "../../testdata/hadoop-conf/working") {
		var ids []string
		report := host.doctor(t, "--hadoop-conf", dir)
		for _, finding := range report.troubles("yarn.") {
			ids = append(ids, finding.ID)
		}
		slices.Sort(ids)
		if ids = slices.Compact(ids); !slices.Equal(ids, want[filepath.Base(dir)]) {
			t.Errorf("%s: %+v", dir, report.troubles("yarn."))
		}
	}
}

func TestTheReportForPeople(t *testing.T) {
	host := newHost(t)
	dir := workingDirectory(t, edit{scheduler, "Dominant", "Default"})
	result := host.run(t, "doctor", "--hadoop-conf", dir, "-D", "yarn.resource-type=<\x1b[2J>")
	stdout, exit := result.Stdout, result.Code
	for _, want := range []string{"\nerror    yarn.calculator: ", "at " + dir + "/capacity-scheduler.xml:4\n", "<value>" + dominant + "</value>", "\n1 error, "} {
		if !strings.Contains(stdout, want) {
			t.Errorf("no %q in\n%s", want, stdout)
		}
	}
	if exit != 1 || strings.Contains(stdout, "\x1b") {
		t.Errorf("exit %d with %q", exit, stdout)
	}
	for _, usage := range [][]string{{"--hadoop-conf", dir, "-D", "novalue"}, {"-D", "a=b"}, {dir}} {
		if result := host.run(t, append([]string{"doctor"}, usage...)...); result.Code != 2 || result.Stderr == "" {
			t.Error(result)
		}
	}
}

func TestAListMayCountAsTheShimDoes(t *testing.T) {
	h := newHost(t).withDevices(t)
	directory := workingDirectory(t, edit{yarnSite, "0:0,1:1", "0:1"})
	h.doctor(t, "--hadoop-conf", directory).one(t, "yarn.allowed-devices", "error", "index")
	write(t, h.config, testrig.ReadFile(t, h.config)+"[policy]\nallowed = 'gpu=1,fpga=all'\n")
	h.doctor(t, "--hadoop-conf", directory).one(t, "yarn.config", "ok", "")
}

func TestDockerWithoutNoNewPrivileges(t *testing.T) {
	h, directory := newHost(t).withDevices(t), workingDirectory(t)
	path := filepath.Join(directory, cfg)
	write(t, path, testrig.ReadFile(t, path)+"\n[docker]\nmodule.enabled=true\ndocker.allowed.rw-mounts=/data\n")
	found := h.doctor(t, "--hadoop-conf", directory).one(t, "yarn.docker-policy", "warning", "nosuid")
	_, lines, _ := strings.Cut(found.Fix, "\n")
	write(t, path, testrig.ReadFile(t, path)+lines)
	if slices.ContainsFunc(h.doctor(t, "--hadoop-conf", directory).Findings, func(f finding) bool { return f.ID == found.ID }) {
		t.Errorf("the finding outlasts its fix: %s", found.Fix)
	}
}

// With the major of nvidia-caps, YARN's minors are those of MIG instances.
func TestAListOfMIGInstancesIsNotComparedWithTheGPUs(t *testing.T) {
	host, m := nvidiaHost(t)
	m.SetMIG("0000:10:00.0", 1, 2)
	args := hadoopArgs(workingDirectory(t, edit{yarnSite, "0:0,1:1", "0:12,1:21,2:1"}), mapGPUs+"3")
	host.doctor(t, args...).one(t, "yarn.allowed-devices", "error", "minor 12")

	capabilities, err := filepath.Glob(m.Root + "/dev/nvidia-caps/*")
	testrig.Check(t, err)
	var node unix.Stat_t
	testrig.Check(t, unix.Stat(capabilities[0], &node))
	edit{cfg, "[gpu]", fmt.Sprint("[gpu]\ngpu.major-device-number=", unix.Major(node.Rdev))}.apply(t, args[1])
	host.doctor(t, args...).none(t, "yarn.")
}
