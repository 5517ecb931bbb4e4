// Package idcheck verifies a container's uid and groups before any of the job's code runs.
//
// Passing numbers to the engine is not enough. dockerd, and runc before 1.3, look each gid up in the container's
// /etc/group, where a group's name matches as well as its number. The line "1000:x:0:" there turns gid 1000 into gid 0,
// and the image or one of the job's mounts can supply that file.
package idcheck

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"accelgate/executor/internal/account"
)

// Process fails unless the process has the user's uid, and no group that the user lacks.
func Process(pid int, user account.Identity) error {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	if err != nil {
		return err
	}
	ids := map[string][]int{}
	for line := range strings.Lines(string(status)) {
		if name, values, _ := strings.Cut(line, ":"); name == "Uid" || name == "Gid" || name == "Groups" {
			if ids[name], err = parseIDs(strings.Fields(values)); err != nil {
				return err
			}
		}
	}
	if len(ids) != 3 {
		return fmt.Errorf("the status of process %d does not list its uid and groups", pid)
	}
	return compare(ids["Uid"], slices.Concat(ids["Gid"], ids["Groups"]), user)
}

// WorkDir fails unless the process is in the job's own work directory. The runtime entered that path as root,
// and the job's user could have replaced it by a link into another user's private directory.
func WorkDir(pid int, user account.Identity, path string) error {
	entered, err := os.Stat("/proc/" + strconv.Itoa(pid) + "/cwd")
	if err != nil {
		return err
	}
	return user.As(func() error {
		own, err := os.Stat(path)
		if err != nil || !os.SameFile(own, entered) {
			return errors.Join(fmt.Errorf("the container is not in its work directory %q; mount that at its own path", path), err)
		}
		return nil
	})
}

func compare(uids, gids []int, user account.Identity) error {
	for _, uid := range uids {
		if uid != user.UID {
			return fmt.Errorf("the container would run as uid %d, not as the run-as user's uid %d; check the runtime", uid, user.UID)
		}
	}
	for _, gid := range gids {
		if gid != user.GID && !slices.Contains(user.Groups, gid) {
			return fmt.Errorf("the container would run with gid %d, which is not a group of the run-as user; "+
				"remove the groups with numeric names from the container's /etc/group", gid)
		}
	}
	return nil
}

func parseIDs(fields []string) (ids []int, err error) {
	ids = make([]int, len(fields))
	for i, field := range fields {
		if ids[i], err = strconv.Atoi(field); err != nil {
			return nil, err
		}
	}
	return ids, nil
}
