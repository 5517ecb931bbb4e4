package fallback

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"time"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/reexec"
	"accelgate/internal/sys/tool"
)

const (
	// QueryVerb follows reexec.Flag in the arguments of the child that runs RunQuery.
	QueryVerb = "query"

	siteTimeout   = 10 * time.Second
	maxReplyBytes = 1 << 20
)

// A query has the child read yarn-site.xml, or ask the web service.
type query struct {
	As      account.Identity
	SiteDir string
	Web     *webQuery
}

type reply struct {
	Site     Site
	Assigned assignedGPUs
	Error    string
}

// ask runs the query in a copy of the executor that has only the NodeManager's rights.
// That account chooses a job's devices anyway, so a fault in a parser gains it nothing.
func ask(q query, timeout time.Duration) (r reply, err error) {
	input, err := json.Marshal(q)
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	child := exec.Command("/proc/self/exe", reexec.Flag, QueryVerb)
	child.Env, child.Stdin = []string{"GOMAXPROCS=1"}, bytes.NewReader(input)
	output, err := tool.Run(ctx, child)
	if err != nil {
		return r, err
	}
	if len(output) > maxReplyBytes {
		return r, fmt.Errorf("the result is larger than the limit of %d KiB", maxReplyBytes>>10)
	}
	if err := json.Unmarshal(output, &r); err != nil {
		return reply{}, err
	}
	if r.Error != "" {
		return reply{}, fmt.Errorf("%.1000s", r.Error)
	}
	return r, nil
}

// RunQuery is the child's side of ask. It drops root for good before it reads anything but the query.
func RunQuery() error {
	var q query
	if err := json.NewDecoder(os.Stdin).Decode(&q); err != nil {
		return err
	}
	if err := q.As.Become(); err != nil {
		return err
	}
	var r reply
	var err error
	if q.Web != nil {
		r.Assigned, err = q.Web.run(q.As.UID)
	} else {
		r.Site, err = parseSite(q.SiteDir)
	}
	if err != nil {
		r = reply{Error: err.Error()}
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}
