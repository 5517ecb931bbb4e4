package setup

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"accelgate/internal/cli/setup/document"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/sys/tool"
)

const (
	classProperty = "yarn.nodemanager.container-executor.class"
	pathProperty  = "yarn.nodemanager.linux-container-executor.path"
	groupProperty = "yarn.nodemanager.linux-container-executor.group"
	linuxExecutor = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"

	executorBelowPrefix = "lib/accelgate/bin/container-executor"
	executorMode        = fs.ModeSetuid | fs.ModeSetgid | 0o050
)

func (h Host) executor() string { return filepath.Join(filepath.Dir(h.Programs), executorBelowPrefix) }

func (h Host) yarnSite() string { return h.path("/etc/hadoop/conf/yarn-site.xml") }

// wireYARN points the NodeManager at our executor, and lets its group run that.
func (h Host) wireYARN(options Options) (Plan, error) {
	path := cmp.Or(options.ConfigFile, h.yarnSite())
	if !exists(path) {
		return Plan{}, fmt.Errorf("%s is missing; name the NodeManager's yarn-site.xml with --config-file", path)
	}
	if !exists(h.executor()) {
		return Plan{}, fmt.Errorf("%s is missing; install accelgate-yarn, or run make install", h.executor())
	}
	site, err := readFile(document.XML{}, path)
	if err != nil {
		return Plan{}, err
	}
	group, err := nodeManagerGroup(path, options.Group)
	if err != nil {
		return Plan{}, err
	}
	wanted := [][2]string{{classProperty, linuxExecutor}, {pathProperty, h.executor()}}
	if options.Group != "" {
		wanted = append(wanted, [2]string{groupProperty, options.Group})
	}
	for _, property := range wanted {
		if err := site.SetText(document.Key{property[0]}, property[1]); err != nil {
			return Plan{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	plan := Plan{Restart: h.restart(YARN), Notes: []string{
		"check the NodeManager's other settings with: accelgate doctor --hadoop-conf " + filepath.Dir(path),
	}}
	if plan.Steps, err = h.giveExecutorTo(group); err != nil {
		return Plan{}, err
	}
	edit, err := site.save(unwireYARNSite)
	plan.Steps = append(plan.Steps, edit...)
	return plan, err
}

func nodeManagerGroup(site, name string) (*user.Group, error) {
	if name == "" {
		properties, err := hadoopconf.Read(site)
		if err != nil {
			return nil, err
		}
		property, err := hadoopconf.Merge(os.LookupEnv, properties).Get(groupProperty)
		if err != nil {
			return nil, err
		}
		if name = property.Trimmed(); name == "" {
			return nil, fmt.Errorf("%s does not set %s; name the NodeManager's group with --group", site, groupProperty)
		}
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return nil, fmt.Errorf("the NodeManager's group %q: %w; make it, or name another with --group", name, err)
	}
	return group, nil
}

func (h Host) giveExecutorTo(group *user.Group) ([]Step, error) {
	path := h.executor()
	gid, err := strconv.Atoi(group.Gid)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid == 0 && int(stat.Gid) == gid && info.Mode() == executorMode {
		return nil, nil
	}
	if err := safefs.CheckTrusted(path); err != nil {
		return nil, err
	}
	return []Step{{Change: fmt.Sprintf("give %s to root:%s, with mode 6050", path, group.Name), Apply: func() error {
		if err := os.Chown(path, 0, gid); err != nil {
			return err
		}
		if err := os.Chmod(path, executorMode); err != nil { // second, because chown clears the set-id bits
			return err
		}
		return h.tellDpkg(path, group.Gid)
	}}}, nil
}

// tellDpkg has an upgrade give the new executor its group before it takes the
// old one's place, so that the NodeManager can run it at every moment.
func (h Host) tellDpkg(path, gid string) error {
	if h.Root != "" || h.Programs != "/usr/bin" || !exists("/var/lib/dpkg/info/accelgate-yarn.list") {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err := tool.Output(ctx, "/usr/bin/dpkg-statoverride", "--force-statoverride-add", "--add", "root", "#"+gid, "6050", path)
	return err
}

func (h Host) unwireYARN(options Options) (Plan, error) {
	plan, path := Plan{Restart: h.restart(YARN)}, cmp.Or(options.ConfigFile, h.yarnSite())
	if !exists(path) {
		return plan, nil
	}
	site, err := readFile(document.XML{}, path)
	if err != nil {
		return Plan{}, err
	}
	if plan.Steps, err = site.revert(unwireYARNSite); err != nil || len(plan.Steps) == 0 || !exists(h.executor()) {
		return plan, err
	}
	closing, err := h.giveExecutorTo(&user.Group{Gid: "0", Name: "root"})
	plan.Steps = append(plan.Steps, closing...)
	return plan, err
}

func unwireYARNSite(site *file, original *document.Document) error {
	if !strings.HasSuffix(site.Text(document.Key{pathProperty}), executorBelowPrefix) {
		return nil
	}
	keys := []document.Key{{pathProperty}}
	// With no backup the file was wired by hand, and only the path is surely ours.
	if len(original.Bytes()) > 0 {
		keys = append(keys, document.Key{classProperty}, document.Key{groupProperty})
	}
	return restore(site, original, keys...)
}
