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

// question and answer mirror the classes in Submitter.java.
type question struct {
	Verb        string            `json:"verb"`
	User        string            `json:"user"`
	Application string            `json:"application,omitempty"`
	Command     string            `json:"command,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Resources   map[string]int    `json:"resources,omitempty"`
	Files       []string          `json:"files,omitempty"`
}

type answer struct {
	Error, Application, State, Diagnostics string
	Resources                              map[string]int64
}

// submitter is the one client JVM that serves every job of a cluster.
type submitter struct {
	*daemon
	turn               sync.Mutex
	questions, answers *os.File
	decoder            *json.Decoder
}

func (c *Cluster) startSubmitter(t testing.TB) *submitter {
	t.Helper()
	jar := Compile(t, c.Version, "Submitter", submitterSource)
	command := c.Java(t, Tenant, jar+":"+Jars(c.Version), "Submitter")
	stdin, questions, err := os.Pipe()
	testrig.Check(t, err)
	defer stdin.Close()
	answers, stdout, err := os.Pipe()
	testrig.Check(t, err)
	defer stdout.Close()
	t.Cleanup(func() { testrig.Check(t, errors.Join(questions.Close(), answers.Close())) })
	command.Stdin, command.Stdout = stdin, stdout
	return &submitter{
		daemon:    c.launch(t, "Submitter", command),
		questions: questions, answers: answers, decoder: json.NewDecoder(answers),
	}
}

// ask returns the ResourceManager's refusal as an error.
func (s *submitter) ask(t testing.TB, q question) (answer, error) {
	t.Helper()
	s.turn.Lock()
	defer s.turn.Unlock()
	var a answer
	err := errors.Join(s.answers.SetReadDeadline(time.Now().Add(3*time.Minute)), json.NewEncoder(s.questions).Encode(q))
	if err == nil {
		err = s.decoder.Decode(&a)
	}
	if err != nil {
		t.Fatalf("asking to %s: %v\n%s", q.Verb, err, s.complaints(t))
	}
	if a.Error != "" {
		return a, errors.New(a.Error)
	}
	return a, nil
}

func (s *submitter) mustAsk(t testing.TB, q question) answer {
	t.Helper()
	a, err := s.ask(t, q)
	testrig.Check(t, err)
	return a
}
