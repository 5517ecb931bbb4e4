package fallback

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const numbered = `{"assignedGpuDevices": [{"index": 0, "minorNumber": 3, "containerId": "mine"},
	{"index": 1, "minorNumber": 0, "containerId": "other"}, {"index": 2, "minorNumber": 1, "containerId": "mine"}]}`

func serve(t *testing.T, status int) webQuery {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, numbered)
	}))
	t.Cleanup(server.Close)
	return webQuery{Container: "mine", Port: server.Listener.Addr().(*net.TCPAddr).Port}
}

func TestTheServiceNamesTheMinors(t *testing.T) {
	if got, err := serve(t, http.StatusOK).run(os.Getuid()); err != nil || !slices.Equal(got.Minors, []int{3, 1}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnotherAccountIsNotAsked(t *testing.T) {
	if got, err := serve(t, http.StatusOK).run(os.Getuid() + 1); !errors.Is(err, errNoListener) {
		t.Errorf("got %v, %v", got, err)
	}
}

// As if the port had changed hands between the look at its listener and the connection.
func TestAnotherAccountThatAcceptsIsNotBelieved(t *testing.T) {
	server := netip.MustParseAddrPort(fmt.Sprint("127.0.0.1:", serve(t, http.StatusOK).Port))
	socket, client, err := connect(server)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	err = awaitAccept(server, client, os.Getuid()+1, time.Now().Add(time.Minute))
	if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("uid %d accepted", os.Getuid())) {
		t.Errorf("got %v", err)
	}
}

func TestKerberosIsNamed(t *testing.T) {
	if got, err := serve(t, http.StatusUnauthorized).run(os.Getuid()); err == nil || !strings.Contains(err.Error(), "Kerberos") {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestPortsInOrder(t *testing.T) {
	script := t.TempDir() + "/launch_container.sh"
	if err := os.WriteFile(script, []byte("#!/bin/bash\nexport NM_HTTP_PORT=\"8099\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for q, want := range map[webQuery][]int{
		{Script: script, Port: 9000, SitePort: 18042}: {9000},
		{Script: script, SitePort: 18042}:             {18042, 8099, 8042},
		{Script: script + ".absent"}:                  {8042},
	} {
		if got := q.ports(); !slices.Equal(got, want) {
			t.Errorf("%+v: got %v, want %v", q, got, want)
		}
	}
}

// As Hadoop 3.5.0 answers. If an absent number were read as 0, every container would get the first GPU.
const unnumbered = "HTTP/1.1 200 OK\r\n\r\n" +
	`{"totalGpuDevices": [{}, {}, {}], "assignedGpuDevices": [{"containerId": "other"}, {"containerId": "mine"}]}`

func TestAnAbsentMinorIsNotZero(t *testing.T) {
	got, err := parseAnswer([]byte(unnumbered), "mine")
	if err != nil || !reflect.DeepEqual(got, assignedGPUs{Positions: []int{1}, Total: 3}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte(unnumbered))
	f.Add([]byte("HTTP/1.0 200\r\n\r\n" + numbered))
	f.Fuzz(func(t *testing.T, answer []byte) {
		got, err := parseAnswer(answer, "mine")
		if err != nil && len(got.Positions) > 0 || len(got.Minors) > 0 && len(got.Minors) != len(got.Positions) || !slices.IsSorted(got.Positions) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
