package doctor

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"accelgate/internal/inventory/vendortool"
	"accelgate/internal/sys/tool"
)

const versionTimeout = 10 * time.Second

// checkContainerHost checks the programs and disks of YARN's Docker and runc jobs.
func (c *cluster) checkContainerHost(ctx context.Context) []Finding {
	if !exists(c.executorPath) {
		return nil
	}
	var programs, writable []string
	if policy := c.policy(); policy.RuncEnabled() {
		programs, writable = append(programs, policy.Runc.Binary), append(writable, policy.Runc.AllowedRWMounts...)
	}
	if policy := c.policy(); policy.DockerEnabled() {
		dockers, err := tool.Find("runc")
		if err == nil && !slices.ContainsFunc(programs, func(p string) bool { return sameFile(p, dockers) }) {
			programs = append(programs, dockers)
		}
		writable = append(writable, policy.Docker.AllowedRWMounts...)
	}
	var findings []Finding
	for _, program := range programs {
		findings = append(findings, checkRuncVersion(ctx, program)...)
	}
	return append(findings, checkNosuid(writable)...)
}

func checkRuncVersion(ctx context.Context, program string) []Finding {
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	output, _ := vendortool.Text(ctx, "runc.binary", program, nil, "--version") // the executor reports one that it cannot run
	var major, minor int
	if _, err := fmt.Sscanf(output, "runc version %d.%d", &major, &minor); err != nil || major > 1 || (major == 1 && minor >= 3) {
		return nil
	}
	return []Finding{{
		ID: "host.yarn-runc", Severity: Warning, File: program, Fix: "upgrade runc to 1.3 or later",
		Message: fmt.Sprintf("runc %d.%d looks a job's groups up in the container's /etc/group, which the job can supply; "+
			"only the executor's own check keeps it from choosing others", major, minor),
	}}
}

// checkNosuid checks each writable directory, and each mount below one. The lists also hold names of volumes.
func checkNosuid(writable []string) []Finding {
	var dirs []string
	for _, dir := range writable {
		if dir, err := filepath.EvalSymlinks(dir); err == nil && filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
			below, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(dir)) // unreadable counts as none
			for _, mount := range below {
				dirs = append(dirs, mount.Mountpoint)
			}
		}
	}
	slices.Sort(dirs)
	var findings []Finding
	for _, dir := range slices.Compact(dirs) {
		var disk unix.Statfs_t
		if unix.Statfs(dir, &disk) != nil || disk.Flags&(unix.ST_NOSUID|unix.ST_RDONLY) != 0 {
			continue
		}
		remount := "sudo mount -o remount,bind,nosuid " + shellWord(dir)
		fix := "add nosuid to its line in /etc/fstab, and:\n" + remount
		if mounted, _ := mountinfo.Mounted(dir); !mounted {
			field := strings.ReplaceAll(dir, " ", `\040`)
			fix = fmt.Sprintf("give it a mount of its own, now and at each boot:\nsudo mount --rbind %[1]s %[1]s\n%s\n"+
				"printf '%%s\\n' %s | sudo tee -a /etc/fstab",
				shellWord(dir), remount, shellWord(field+" "+field+" none rbind,nosuid 0 0"))
		}
		findings = append(findings, Finding{
			ID: "host.yarn-nosuid", Severity: Warning, File: dir, Fix: fix,
			Message: fmt.Sprintf("containers may write to %q, which is not mounted nosuid, "+
				"so a setuid or setgid file left there works on the host", dir),
		})
	}
	return findings
}
