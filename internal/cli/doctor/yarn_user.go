package doctor

import (
	"cmp"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"accelgate/internal/hadoop/hadoopconf"
)

// checkRunAsUser checks the one account that runs every job on a cluster without Kerberos.
func (c *cluster) checkRunAsUser() []Finding {
	const byDefault = "nobody"
	secure := strings.EqualFold(c.daemon.get("hadoop.security.authentication").Trimmed(), "kerberos")
	if secure || !c.usesLinuxExecutor() || strings.EqualFold(c.daemon.get(hadoopconf.KeyLimitUsers).Trimmed(), "false") {
		return nil
	}
	name := cmp.Or(c.daemon.get(hadoopconf.KeyLocalUser).Value, byDefault)
	reason := c.refusalOf(name)
	if reason == "" {
		return nil
	}
	message := fmt.Sprintf("every job runs as %.80q, %s, so the executor refuses every job", name, reason)
	finding := c.daemon.wrong("yarn.run-as-user", message, hadoopconf.KeyLocalUser, byDefault)
	if c.refusalOf(byDefault) != "" {
		finding.Fix = fmt.Sprintf("create an account for jobs with a uid of %d or more, and name it in %s",
			c.policy().MinUserID, hadoopconf.KeyLocalUser)
	}
	return []Finding{finding}
}

// refusalOf says why the executor runs no job as an account, or returns "".
func (c *cluster) refusalOf(name string) string {
	switch {
	case name == "root":
		return "which is never allowed"
	case slices.Contains(c.policy().BannedUsers, name):
		return "which is among the banned users"
	case !exists(c.executorPath):
		return "" // this host's accounts may not be the node's
	}
	account, err := user.Lookup(name)
	if err != nil {
		return "which is not an account of this host"
	}
	if uid, _ := strconv.Atoi(account.Uid); uid < c.policy().MinUserID && !slices.Contains(c.policy().AllowedSystemUsers, name) {
		return fmt.Sprintf("whose uid %d is below min.user.id", uid)
	}
	return ""
}
