package account

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"accelgate/config"
	"accelgate/internal/sys/tool"
)

const (
	getentPath     = "/usr/bin/getent"
	getentTimeout  = 30 * time.Second
	getentNotFound = 2
)

var errUnknown = errors.New("is not known on this host")

// User is an account that the policy lets run jobs.
type User struct {
	Name string
	Identity
}

// Authorize finds a user, with supplementary groups, and refuses one whom the policy does not allow.
func Authorize(name string, policy *config.Executor) (User, error) {
	found, err := AuthorizeWithoutGroups(name, policy)
	if err != nil {
		return User{}, err
	}
	line, err := getent("initgroups", found.Name)
	if err != nil {
		return User{}, err
	}
	for field := range strings.FieldsSeq(strings.TrimPrefix(line, found.Name)) {
		gid, err := parseID(field)
		if err != nil {
			return User{}, fmt.Errorf("the groups of %q: %w", name, err)
		}
		if !slices.Contains(found.Groups, gid) {
			found.Groups = append(found.Groups, gid)
		}
	}
	return found, nil
}

// AuthorizeWithoutGroups skips the slowest query to LDAP or SSSD. It is for work that opens no file.
func AuthorizeWithoutGroups(name string, policy *config.Executor) (User, error) {
	found, err := lookupUser(name)
	switch {
	case err != nil:
		return User{}, err
	case found.UID == 0:
		return User{}, fmt.Errorf("user %q is root, and jobs never run as root; submit as another user", name)
	case slices.Contains(policy.BannedUsers, name), slices.Contains(policy.BannedUsers, found.Name):
		return User{}, fmt.Errorf("user %q is banned; submit as another user, or change banned.users", name)
	case found.UID < policy.MinUserID && !slices.Contains(policy.AllowedSystemUsers, found.Name):
		return User{}, fmt.Errorf("user %q has uid %d, below the minimum of %d; add it to allowed.system.users, or lower min.user.id",
			name, found.UID, policy.MinUserID)
	}
	return found, nil
}

func lookupUser(name string) (User, error) {
	if filesComeFirst("passwd") {
		if local, err := user.Lookup(name); err == nil {
			return newUser(local.Username, local.Uid, local.Gid)
		}
	}
	fields, err := getentEntry("passwd", name)
	if err != nil {
		return User{}, fmt.Errorf("user %w", err)
	}
	return newUser(fields[0], fields[2], fields[3])
}

func newUser(name, uidText, gidText string) (User, error) {
	uid, uidErr := parseID(uidText)
	gid, gidErr := parseID(gidText)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return User{}, fmt.Errorf("user %q: %w", name, err)
	}
	return User{name, Identity{UID: uid, GID: gid, Groups: []int{gid}}}, nil
}

// GroupID finds a group by name.
func GroupID(name string) (int, error) {
	if filesComeFirst("group") {
		if local, err := user.LookupGroup(name); err == nil {
			return parseID(local.Gid)
		}
	}
	fields, err := getentEntry("group", name)
	if err != nil {
		return 0, fmt.Errorf("group %w", err)
	}
	return parseID(fields[2])
}

// parseID refuses 2^32-1, which the kernel reads as "leave this id as it is".
func parseID(text string) (int, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == 1<<32-1 {
		return 0, fmt.Errorf("%q is not a usable id", text)
	}
	return int(id), nil
}

// filesComeFirst reports whether nsswitch.conf asks the file in /etc first. An entry found there then saves running getent.
func filesComeFirst(database string) bool {
	switches, err := os.ReadFile("/etc/nsswitch.conf")
	if err != nil {
		return false
	}
	for line := range strings.Lines(string(switches)) {
		if sources, ok := strings.CutPrefix(strings.TrimSpace(line), database+":"); ok {
			first := strings.Fields(sources)
			return len(first) > 0 && (first[0] == "files" || first[0] == "compat")
		}
	}
	return true
}

// getentEntry compares the name that comes back, since getent takes "0" for a uid.
// A directory service may answer in another letter case, or with its domain added.
func getentEntry(database, name string) ([]string, error) {
	line, err := getent(database, name)
	if err != nil {
		return nil, err
	}
	fields := strings.Split(line, ":")
	short, _, _ := strings.Cut(fields[0], "@")
	if len(fields) < 4 || !strings.EqualFold(fields[0], name) && !strings.EqualFold(short, name) {
		return nil, fmt.Errorf("%q %w; give a name, not a number", name, errUnknown)
	}
	return fields, nil
}

// getent reaches LDAP and SSSD, which a static program cannot load.
func getent(database, name string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), getentTimeout)
	defer cancel()
	out, err := tool.Output(ctx, getentPath, database, "--", name)
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && failed.ExitCode() == getentNotFound {
		return "", fmt.Errorf("%q %w; create it, or check `getent %s`", name, errUnknown, database)
	}
	if err != nil {
		return "", fmt.Errorf("%q could not be looked up in %s: %w", name, database, err)
	}
	line, _, _ := strings.Cut(string(out), "\n")
	return line, nil
}
