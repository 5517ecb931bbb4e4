package kubernetes

import (
	"encoding/json"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

// Kubectl runs kubectl as the cluster's administrator.
func (c *Cluster) Kubectl(t *testing.T, args ...string) testrig.Result {
	t.Helper()
	command := c.command("kubectl", args...)
	return testrig.Run(t, command[0], command[1:]...)
}

// Apply creates the objects of a manifest. Flags go to kubectl.
func (c *Cluster) Apply(t *testing.T, manifest string, flags ...string) testrig.Result {
	t.Helper()
	file := testrig.Dir(t) + "/manifest.yaml"
	testrig.WriteFile(t, file, manifest, 0o644)
	return c.Kubectl(t, append([]string{"create", "--validate=strict", "-f", file}, flags...)...)
}

// Await waits until `kubectl get` with these arguments prints what is wanted.
func (c *Cluster) Await(t *testing.T, what, want string, args ...string) {
	t.Helper()
	c.AwaitThat(t, what, func(output string) bool { return output == want }, args...)
}

// AwaitThat is Await with a test of the output. If the wait times out, it logs the cluster's events.
func (c *Cluster) AwaitThat(t *testing.T, what string, done func(output string) bool, args ...string) {
	t.Helper()
	var last testrig.Result
	reached := false
	defer func() {
		if !reached {
			t.Log(last, c.Kubectl(t, "get", "events", "-A", "--field-selector=type=Warning,reason!=MissingClusterDNS"))
		}
	}()
	testrig.Eventually(t, what, func() bool {
		if last = c.Kubectl(t, append([]string{"get"}, args...)...); last.Code == 0 && done(last.Stdout) {
			return true
		}
		time.Sleep(200 * time.Millisecond) // kubectl is a large program, and the cluster needs the processor
		return false
	})
	reached = true
}

// Namespace makes a namespace unless it exists, and waits until pods can be created in it.
func (c *Cluster) Namespace(t *testing.T, name string) {
	t.Helper()
	c.Kubectl(t, "create", "namespace", name)
	c.AwaitThat(t, "the namespace "+name, func(string) bool { return true }, "-n", name, "serviceaccount/default", "configmap/kube-root-ca.crt")
}

// List writes words as a list, for YAML or JSON.
func List(t *testing.T, words ...string) string {
	t.Helper()
	text, err := json.Marshal(words)
	testrig.Check(t, err)
	return string(text)
}
