package kubernetes

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"accelgate/internal/sys/safefs"
)

const (
	accountDir = "/var/run/secrets/kubernetes.io/serviceaccount"
	// accountVariable names the descriptor of accountDir, once the process has left the pod's files.
	accountVariable = "ACCELGATE_SERVICE_ACCOUNT_FD"
)

// enterHost runs this program again in the node's mount namespace, which is that of the engine's shim, its parent.
//
// Leases, the config and the driver's files are then exactly what the node's own programs see, including what is
// mounted later. A hostPath volume of / would instead keep every other pod's volumes from being unmounted.
func enterHost(args []string) error {
	if os.Getppid() == 0 {
		return errors.New("--enter-host cannot see the node's processes; give the pod hostPID: true")
	}
	var descriptors [3]int
	for i, path := range []string{"/proc/self/exe", fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid()), accountDir} {
		flags := unix.O_RDONLY | unix.O_CLOEXEC
		if path == accountDir { // the token in it is renewed, so the directory stays open
			flags = unix.O_RDONLY
		}
		var err error
		if descriptors[i], err = unix.Open(path, flags, 0); err != nil {
			return fmt.Errorf("--enter-host: open %s: %w; run it in a privileged pod that has a service account", path, err)
		}
	}
	program, namespace, account := descriptors[0], descriptors[1], descriptors[2]
	runtime.LockOSThread() // only a thread with a root of its own can change namespace, and exec makes it the whole process
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Setns(namespace, unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("--enter-host: %w; make the container privileged", os.NewSyscallError("setns", err))
	}
	return os.NewSyscallError("exec", unix.Exec(safefs.FDPath(program), args, append(os.Environ(), accountVariable+"="+strconv.Itoa(account))))
}

// connect says how to reach the API server.
func connect(kubeconfig string) (connection *rest.Config, err error) {
	switch account, notEntered := strconv.Atoi(os.Getenv(accountVariable)); {
	case kubeconfig != "":
		connection, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	case notEntered != nil:
		if connection, err = rest.InClusterConfig(); err != nil {
			err = fmt.Errorf("%w; outside a pod, give --kubeconfig", err)
		}
	default:
		unix.CloseOnExec(account) // vendors' tools have no use for the token
		dir := safefs.FDPath(account)
		connection = &rest.Config{
			Host:            "https://" + net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")),
			BearerTokenFile: dir + "/token", TLSClientConfig: rest.TLSClientConfig{CAFile: dir + "/ca.crt"},
		}
	}
	if err == nil {
		connection.QPS, connection.Burst = 50, 100 // each start of a pod reads its claims
	}
	return connection, err
}
