package doctor

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"accelgate/config"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
	"accelgate/internal/sys/safefs"
)

// usualGroup is what fixes suggest where no file names the NodeManager's group.
const usualGroup = "hadoop"

// checkInstalledExecutor runs when no Hadoop directory says which program is in use.
// Until `setup yarn` gives it a group, nobody can run it, and there is nothing to get wrong.
func checkInstalledExecutor() []Finding {
	const setupCommand = "with the NodeManager's group, and --config-file if yarn-site.xml is not in " + nodemanager.DefaultConfDir +
		":\nsudo accelgate setup yarn --group " + usualGroup
	path := nodemanager.Installed().Executor()
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	if _, gid := nodemanager.Owners(path); gid == 0 && info.Mode()&0o001 == 0 {
		return []Finding{{
			ID: "host.executor", Severity: Warning, File: path, Fix: setupCommand,
			Message: "the executor is installed, but only root may run it, so no NodeManager does",
		}}
	}
	findings, _ := checkExecutor(path, "", setupCommand)
	return findings
}

func (c *cluster) checkExecutorProgram() []Finding {
	if !exists(c.executorPath) {
		cause := fmt.Sprintf("the executor %q is not on this host", c.executorPath)
		if c.executorPath == "" {
			cause = hadoopconf.KeyExecutorPath + " is not set, nor is HADOOP_YARN_HOME"
		}
		place, _ := c.daemon.Raw(hadoopconf.KeyExecutorPath)
		return []Finding{{
			ID: "host.executor", Severity: Warning, Message: cause + ", so the executor's owner and mode were not checked",
			File: place.File, Line: place.Line, Fix: "on the NodeManager's host:\n" + c.setupCommand(),
		}}
	}
	findings, policyFile := checkExecutor(c.executorPath, c.policy().Group, c.setupCommand())
	if policyFile != "" && !sameFile(policyFile, c.executor.Path) {
		fix := "run doctor without --config or $ACCELGATE_CONFIG"
		if !c.executor.isTOML && filepath.Ext(policyFile) == ".cfg" {
			fix = "make the second a link to the first:\nsudo ln -sb " + shellWord(policyFile) + " " + shellWord(c.executor.Path)
		}
		findings = append(findings, Finding{
			ID: "host.executor-config", Severity: Warning, File: policyFile, Fix: fix,
			Message: fmt.Sprintf("the executor reads %q, but Hadoop's files were compared with %q", policyFile, c.executor.Path),
		})
	}
	return findings
}

// checkExecutor checks what the program checks of itself, without running it. It returns the file
// that gives the program its policy. If that cannot be read, group is taken as the policy's group.
func checkExecutor(path, group, setupCommand string) (findings []Finding, policyFile string) {
	program, err := filepath.EvalSymlinks(path)
	if err != nil {
		return []Finding{{ID: "host.executor", Severity: Warning, File: path, Message: err.Error(), Fix: "sudo accelgate doctor"}}, ""
	}
	switch files, err := config.LoadForExecutor(program); {
	case isForeign(program):
		findings = append(findings, Finding{
			ID: "host.executor", Severity: Warning, File: program, Fix: setupCommand,
			Message: "the NodeManager's executor is not accelgate's, so its jobs take no lease, and on cgroup v2 are kept from no device",
		})
	case errors.Is(err, fs.ErrPermission):
		findings = append(findings, Finding{
			ID: "host.executor-config", Severity: Warning, Message: fmt.Sprintf("%v, so it was not checked", err),
			Fix: "sudo accelgate doctor",
		})
	case err != nil:
		findings = append(findings, refusal("host.executor-config",
			"the executor refuses its config, and the NodeManager does not start", err))
	case files.Config.Executor.Group == "":
		policyFile, group = files.PolicyFile, ""
		findings = append(findings, Finding{
			ID: "host.executor-config", Severity: Error, File: policyFile, Fix: setupCommand,
			Message: "the executor's config names no group, so it refuses to run and the NodeManager does not start",
		})
	default:
		policyFile, group = files.PolicyFile, files.Config.Executor.Group
	}
	faults := append(checkOwnerAndMode(program, group, setupCommand), checkSetuidMount(program)...)
	if err := safefs.CheckTrusted(filepath.Dir(program)); err != nil {
		faults = append(faults, refusal("host.executor", "another account could replace the executor", err).as(Warning))
	}
	if len(findings)+len(faults) == 0 {
		message := fmt.Sprintf("%s is setuid root for the group %s, and trusts %s", program, group, policyFile)
		faults = []Finding{{ID: "host.executor", Severity: OK, File: program, Message: message}}
	}
	return append(findings, faults...), policyFile
}

// isForeign is false for a program that may not be read, which mode 6050 means for most users.
func isForeign(program string) bool {
	built, err := buildinfo.ReadFile(program)
	if err != nil {
		return !errors.Is(err, fs.ErrPermission)
	}
	return built.Main.Path != "accelgate"
}

func refusal(id, harm string, err error) Finding {
	finding := Finding{ID: id, Severity: Error, Message: harm + ": " + err.Error(), Fix: "do as the message says"}
	if open, ok := errors.AsType[*safefs.UntrustedError](err); ok {
		finding.File = open.Path
		finding.Fix = fmt.Sprintf("sudo chown -h root %[1]s && sudo chmod go-w %[1]s", shellWord(open.Path))
		if info, err := os.Stat(open.Path); err == nil && (info.Mode()&fs.ModeSticky != 0 || filepath.Dir(open.Path) == "/home") {
			finding.Fix = fmt.Sprintf("move the files out of %s, which other accounts need to write to", shellWord(open.Path))
		}
	}
	return finding
}

func checkOwnerAndMode(program, group, setupCommand string) []Finding {
	var stat unix.Stat_t
	if err := unix.Stat(program, &stat); err != nil {
		return nil // EvalSymlinks has just seen it
	}
	finding := Finding{ID: "host.executor", Severity: Error, File: program}
	finding.Fix = fmt.Sprintf("sudo chown %s %s && sudo chmod 6050 %[2]s", shellWord("root:"+group), shellWord(program))
	if group == "" {
		finding.Fix = setupCommand
	}
	const needed, forbidden = unix.S_ISUID | 0o010, 0o023
	named, err := user.LookupGroup(group)
	switch {
	case stat.Uid != 0:
		finding.Message = fmt.Sprintf("the executor is owned by uid %d, not by root", stat.Uid)
	case stat.Mode&needed != needed || stat.Mode&forbidden != 0:
		finding.Message = fmt.Sprintf("the executor's mode is %04o, not 6050", stat.Mode&0o7777)
	case group == "":
		return nil
	case err != nil:
		finding.Message = fmt.Sprintf("this host has no group %.80q, which the executor's config names", group)
		finding.Fix = fmt.Sprintf("name the NodeManager's group there, or create this one and add the NodeManager's account to it:\n"+
			"sudo groupadd --system %s", shellWord(group))
	case named.Gid != fmt.Sprint(stat.Gid):
		finding.Message = fmt.Sprintf("the executor's file has the group %d, but its config names %.80q (%s)",
			stat.Gid, group, named.Gid)
	default:
		return nil
	}
	finding.Message += ", so the NodeManager does not start"
	return []Finding{finding}
}

func checkSetuidMount(program string) []Finding {
	var disk unix.Statfs_t
	if unix.Statfs(program, &disk) != nil || disk.Flags&(unix.ST_NOSUID|unix.ST_NOEXEC) == 0 {
		return nil
	}
	mountPoint := "/"
	above, _ := mountinfo.GetMounts(mountinfo.ParentsFilter(program)) // only the fix's wording needs them
	for _, mount := range above {
		below, err := filepath.Rel(mount.Mountpoint, program)
		if err == nil && filepath.IsLocal(below) && len(mount.Mountpoint) > len(mountPoint) {
			mountPoint = mount.Mountpoint
		}
	}
	return []Finding{{
		ID: "host.executor", Severity: Error, File: program,
		Message: fmt.Sprintf("the executor is on %q, which is mounted nosuid or noexec, "+
			"so it cannot become root and the NodeManager does not start", mountPoint),
		Fix: "move it to another disk, or drop those options in /etc/fstab and:\n" +
			"sudo mount -o remount,suid,exec " + shellWord(mountPoint),
	}}
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
