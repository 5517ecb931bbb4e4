package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"accelgate/config"
	"accelgate/internal/cli/setup/document"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/nodemanager"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/sys/tool"
)

const executorMode = fs.ModeSetuid | fs.ModeSetgid | 0o050

// A policyFile holds the executor's settings: a container-executor.cfg, or accelgate's config.toml.
type policyFile struct {
	*file
	config.Executor
}

// readPolicies returns the file that the executor reads. If that is a container-executor.cfg in another
// directory, it also returns the one beside yarn-site.xml, so that the two stay in agreement.
func (y *yarnSetup) readPolicies() ([]policyFile, error) {
	paths := []string{filepath.Join(y.dir, nodemanager.ExecutorCfg)}
	switch found, err := config.LoadForExecutor(y.prefix().Executor()); {
	case err != nil:
		y.planPolicyLink(err)
	case found.Config.Defines("executor"):
		f, err := readBesideSite(found.PolicyFile)
		return []policyFile{{f, found.Config.Executor}}, err
	case siteID(found.PolicyFile) != siteID(paths[0]) && !sameFile(found.PolicyFile, paths[0]):
		paths = slices.Insert(paths, 0, found.PolicyFile)
	}
	var policies []policyFile
	for _, path := range paths {
		f, err := readBesideSite(path)
		if err != nil {
			return nil, err
		}
		cfg, err := config.ParseExecutorCfg(path, f.Content())
		if err != nil {
			return nil, err
		}
		policies = append(policies, policyFile{f, cfg.Executor})
	}
	return policies, nil
}

// planPolicyLink lets an executor that has no policy file find Hadoop's directory, wherever that is.
func (y *yarnSetup) planPolicyLink(refusal error) {
	link, usual := y.prefix().ExecutorConfDir(), y.path(nodemanager.DefaultConfDir)
	if exists(filepath.Join(link, nodemanager.ExecutorCfg)) || exists(filepath.Join(usual, nodemanager.ExecutorCfg)) {
		y.note("the executor refuses its settings: %v", refusal)
	} else if err := safefs.CheckTrusted(y.dir); err != nil {
		y.note("the executor cannot use %s: %v; then run this command again", nodemanager.ExecutorCfg, err)
	} else if !sameFile(y.dir, usual) && !exists(link) {
		y.changes.willCreate(link)
		y.Steps = append(y.Steps, Step{Change: "link " + link + " to " + y.dir + ", for the executor", Apply: func() error {
			if err := errors.Join(safefs.MkdirAll(filepath.Dir(link)), removeIfThere(link)); err != nil {
				return err
			}
			return os.Symlink(y.dir, link)
		}})
	}
}

// setPolicy gives a key, named as in TOML, a value in each policy file for which holds is false.
func (y *yarnSetup) setPolicy(name, value string, holds func(config.Executor) bool) error {
	for _, policy := range y.policies {
		if holds(policy.Executor) {
			continue
		}
		key, raw := policy.keyOf(name), value
		if filepath.Ext(name) != ".enabled" {
			raw = policy.syntax.Quote(value)
		}
		if err := y.changes.set(policy.file, key, raw); err != nil {
			return err
		}
	}
	return nil
}

func (p policyFile) keyOf(name string) document.Key {
	if p.syntax == (document.TOML{}) {
		return document.SplitKey("executor." + name)
	}
	keys := p.Keys()
	key := keys[slices.IndexFunc(keys, func(key config.ExecutorKey) bool { return key.TOML == name })]
	if key.Section == "" {
		return document.Key{key.Name}
	}
	return document.Key{key.Section, key.Name}
}

// groupName is the NodeManager's group, or "" if nothing names it.
func (y *yarnSetup) groupName() string {
	return cmp.Or(y.options.Group, y.get(hadoopconf.KeyExecutorGroup).Trimmed(), y.policies[0].Group)
}

// planExecutor points the NodeManager at accelgate's executor, and lets its group run that.
func (y *yarnSetup) planExecutor() error {
	name := y.groupName()
	if name == "" {
		return fmt.Errorf("%s does not set %s; name the NodeManager's group with --group", y.site.path, hadoopconf.KeyExecutorGroup)
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return fmt.Errorf("the NodeManager's group %q: %w; create it, or name another with --group", name, err)
	}
	steps, err := y.giveExecutorTo(group)
	y.Steps = append(y.Steps, steps...)
	if y.options.Group != "" {
		err = errors.Join(err, y.set(hadoopconf.KeyExecutorGroup, name))
	}
	return errors.Join(err,
		y.set(hadoopconf.KeyExecutorPath, y.prefix().Executor()),
		y.setPolicy("group", name, func(e config.Executor) bool { return e.Group == name }),
	)
}

// modules lists the executor's modules that the NodeManager will call.
func (y *yarnSetup) modules() []string {
	var modules []string
	for _, kind := range y.kinds {
		modules = append(modules, string(kind))
	}
	if y.settings().IsTrue(hadoopconf.KeyDeviceFramework) {
		modules = append(modules, "devices")
	}
	return modules
}

func (y *yarnSetup) planModules() error {
	for _, module := range y.modules() {
		enabled := func(e config.Executor) bool { return nodemanager.ModuleEnabled(e, module) }
		if err := y.setPolicy(module+".enabled", "true", enabled); err != nil {
			return err
		}
	}
	return nil
}

func (h Host) giveExecutorTo(group *user.Group) ([]Step, error) {
	path := h.prefix().Executor()
	gid, err := strconv.Atoi(group.Gid)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if uid, has := nodemanager.Owners(path); uid == 0 && has == gid && info.Mode() == executorMode {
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

// tellDpkg has an upgrade give the new executor its group before it replaces the
// old one, so that the NodeManager can run it at every moment.
func (h Host) tellDpkg(path, gid string) error {
	if h.Root != "" || h.Programs != "/usr/bin" || !exists("/var/lib/dpkg/info/accelgate-yarn.list") {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err := tool.Output(ctx, "/usr/bin/dpkg-statoverride", "--force-statoverride-add", "--add", "root", "#"+gid, "6050", path)
	return err
}
