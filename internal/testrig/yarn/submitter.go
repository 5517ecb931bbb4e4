package yarn

import (
	_ "embed" // for Submitter.java
	"encoding/json"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

//go:embed Submitter.java
var submitterSource string

// request and response mirror the classes in Submitter.java.
type request struct {
	Verb        string            `json:"verb"`
	User        string            `json:"user"`
	Application string            `json:"application,omitempty"`
	Command     string            `json:"command,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Resources   map[string]int    `json:"resources,omitempty"`
	Files       []string          `json:"files,omitempty"`
	Relaunches  int               `json:"relaunches,omitempty"`
}

type response struct {
	Error, Application, State, Diagnostics string
	Resources                              map[string]int64
}

// submitter is the one client JVM that serves every job of a cluster.
type submitter struct {
	*daemon
	mutex               sync.Mutex
	requests, responses *os.File
	decoder             *json.Decoder
}

func (c *Cluster) startSubmitter(t testing.TB) *submitter {
	t.Helper()
	jar := Compile(t, c.Version, "Submitter", submitterSource)
	command := c.Java(t, Tenant, jar+":"+Jars(c.Version), "Submitter")
	stdin, requests, err := os.Pipe()
	testrig.Check(t, err)
	defer stdin.Close()
	responses, stdout, err := os.Pipe()
	testrig.Check(t, err)
	defer stdout.Close()
	t.Cleanup(func() { testrig.Check(t, errors.Join(requests.Close(), responses.Close())) })
	command.Stdin, command.Stdout = stdin, stdout
	return &submitter{
		daemon:   c.launch(t, "Submitter", command),
		requests: requests, responses: responses, decoder: json.NewDecoder(responses),
	}
}

// call returns the ResourceManager's refusal as an error.
func (s *submitter) call(t testing.TB, q request) (response, error) {
	t.Helper()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var a response
	err := errors.Join(s.responses.SetReadDeadline(time.Now().Add(3*time.Minute)), json.NewEncoder(s.requests).Encode(q))
	if err == nil {
		err = s.decoder.Decode(&a)
	}
	if err != nil {
		t.Fatalf("asking to %s: %v\n%s", q.Verb, err, s.problems(t))
	}
	if a.Error != "" {
		return a, errors.New(a.Error)
	}
	return a, nil
}

func (s *submitter) mustCall(t testing.TB, q request) response {
	t.Helper()
	a, err := s.call(t, q)
	testrig.Check(t, err)
	return a
}
