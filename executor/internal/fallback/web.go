package fallback

// The little HTTP that this takes is written out here, to keep package net out of the setuid program.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"accelgate/internal/sys/safefs"
)

const (
	defaultWebPort = 8042
	// The service runs nvidia-smi before it answers.
	webTimeout     = 30 * time.Second
	maxAnswerBytes = 1 << 20
	// maxScriptBytes is how far into a launch script the port is looked for.
	maxScriptBytes = 1 << 20

	webRequest = "GET /ws/v1/node/resources/yarn.io%2Fgpu?user.name=accelgate HTTP/1.0\r\n" +
		"Host: localhost\r\nAccept: application/json\r\n\r\n"
)

// webQuery asks which GPUs the NodeManager gave to a container.
type webQuery struct {
	Container, Script string
	// Port is from the executor's policy, and SitePort from yarn-site.xml. 0 is not set.
	Port, SitePort int
}

// assignedGPUs is what the service says about one container's GPUs.
type assignedGPUs struct {
	// Minors is empty with Hadoop 3.5.0, whose answer leaves out the numbers of every GPU.
	Minors []int
	// Positions are the container's among all the GPUs that are in use, which are listed by index.
	Positions []int
	// Total is how many GPUs the NodeManager has.
	Total int
}

// ports lists where the service may be, the most reliable source first. A job can influence its
// launch script, which is harmless only because dial checks who listens.
func (q webQuery) ports() (ports []int) {
	if q.Port != 0 {
		return []int{q.Port}
	}
	var script []byte
	if file, err := safefs.OpenPath(q.Script); err == nil {
		defer file.Close()
		script, _ = io.ReadAll(io.LimitReader(file, maxScriptBytes)) // the other sources remain
	}
	_, rest, _ := bytes.Cut(script, []byte("\nexport NM_HTTP_PORT=\""))
	digits, _, _ := bytes.Cut(rest, []byte(`"`))
	for _, port := range []int{q.SitePort, parsePort(string(digits)), defaultWebPort} {
		if port != 0 {
			ports = append(ports, port)
		}
	}
	return ports
}

// run asks on the first port on which the NodeManager's account listens.
func (q webQuery) run(nodeManager int) (assigned assignedGPUs, err error) {
	ports := q.ports()
	for _, port := range ports {
		answer, err := exchange(port, nodeManager)
		if errors.Is(err, errNoListener) {
			continue
		}
		if err == nil {
			assigned, err = parseAnswer(answer, q.Container)
		}
		if err != nil {
			return assignedGPUs{}, fmt.Errorf("its web service on port %d: %w", port, err)
		}
		return assigned, nil
	}
	return assigned, fmt.Errorf("%w on port %d", errNoListener, ports[0])
}

func exchange(port, nodeManager int) ([]byte, error) {
	socket, err := dial(port, nodeManager, time.Now().Add(webTimeout))
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	if _, err := socket.WriteString(webRequest); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(socket, maxAnswerBytes+1))
}

func parseAnswer(answer []byte, container string) (assigned assignedGPUs, err error) {
	if len(answer) > maxAnswerBytes {
		return assigned, fmt.Errorf("its answer is over %d bytes", maxAnswerBytes)
	}
	head, body, _ := bytes.Cut(answer, []byte("\r\n\r\n"))
	status, _, _ := strings.Cut(string(head), "\r\n")
	if fields := strings.Fields(status); len(fields) < 2 || fields[1] != "200" {
		return assigned, fmt.Errorf("it answered %.80q; it has to serve plain HTTP, without Kerberos", status)
	}
	var resources struct {
		All   []struct{} `json:"totalGpuDevices"`
		InUse []struct {
			Container string `json:"containerId"`
			Minor     *int   `json:"minorNumber"`
		} `json:"assignedGpuDevices"`
	}
	if err := json.Unmarshal(body, &resources); err != nil {
		return assigned, err
	}
	for position, gpu := range resources.InUse {
		if gpu.Container != container {
			continue
		}
		if assigned.Positions = append(assigned.Positions, position); gpu.Minor != nil {
			assigned.Minors = append(assigned.Minors, *gpu.Minor)
		}
	}
	if len(assigned.Minors) < len(assigned.Positions) {
		assigned.Minors = nil
	}
	assigned.Total = len(resources.All)
	return assigned, nil
}
