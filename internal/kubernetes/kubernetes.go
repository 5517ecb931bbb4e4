// Package kubernetes is accelgate-dra, a kubelet plugin for Dynamic Resource Allocation. It publishes the
// node's inventory, and leases the devices that the scheduler allocates to each claim.
package kubernetes

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"accelgate/internal/apply/cdi"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/sys/tool"
	"accelgate/internal/text/printable"
	"accelgate/internal/version"
)

// DriverName is how device classes and claims name this driver.
const DriverName = "accelgate"

const usage = `Usage: accelgate-dra --node-name NAME [--kubeconfig FILE] [--config FILE] [--kubelet-dir DIRECTORY]

Offers this node's GPUs and FPGAs to Kubernetes. The node needs the accelgate package.

  --node-name NAME          the node's name in the cluster (default: $NODE_NAME)
  --kubeconfig FILE         how to reach the API server; in a pod, the service account is used
  --config FILE             accelgate's config, if it is not /etc/accelgate/config.toml
  --kubelet-dir DIRECTORY   the kubelet's --root-dir (default: /var/lib/kubelet)
  --enter-host              use the node's files; for a privileged pod with hostPID

Example:
  sudo accelgate-dra --node-name "$(hostname)" --kubeconfig /etc/kubernetes/admin.conf
`

type options struct {
	node, kubeconfig, config, kubeletDir string
	enterHost                            bool
}

// Main runs the command line until a signal stops it, and returns the exit code.
func Main(args []string) int {
	var o options
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.node, "node-name", os.Getenv("NODE_NAME"), "")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "")
	flags.StringVar(&o.config, "config", os.Getenv("ACCELGATE_CONFIG"), "")
	flags.StringVar(&o.kubeletDir, "kubelet-dir", "/var/lib/kubelet", "")
	flags.BoolVar(&o.enterHost, "enter-host", false, "")
	showVersion := flags.Bool("version", false, "")
	err := flags.Parse(args[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
		return 0
	case *showVersion:
		fmt.Println("accelgate-dra version", version.Version)
		return 0
	case err == nil && (o.node == "" || flags.NArg() > 0):
		err = errors.New("name this node with --node-name, and give no other argument")
		fallthrough
	case err != nil:
		fmt.Fprintf(os.Stderr, "accelgate-dra: %s\n\n%s", printable.Line(err.Error()), usage)
		return 2
	}
	if err := run(o, args); err != nil {
		fmt.Fprintln(os.Stderr, "accelgate-dra:", printable.Text(err.Error()))
		return 1
	}
	return 0
}

func run(o options, args []string) error {
	if !proc.HostRoot() {
		return errors.New("only the host's root user can lease devices; run this with sudo, or in a privileged pod")
	}
	if o.enterHost && os.Getenv(accountVariable) == "" {
		return enterHost(args)
	}
	hook, err := tool.Sibling("accelgate-hook")
	if err != nil {
		return err
	}
	connection, err := connect(o.kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(connection)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	d := &driver{node: o.node, configPath: o.config, hook: hook, specDir: cdi.DefaultDir, client: client, fail: fail}
	if _, _, err := d.load(); err != nil {
		return err
	}
	d.releaseVanished(ctx)

	sockets := filepath.Join(o.kubeletDir, "plugins", DriverName)
	if err := safefs.MkdirAll(sockets); err != nil {
		return err
	}
	helper, err := kubeletplugin.Start(ctx, d, kubeletplugin.DriverName(DriverName), kubeletplugin.NodeName(o.node),
		kubeletplugin.KubeClient(client), kubeletplugin.PluginDataDirectoryPath(sockets),
		kubeletplugin.RegistrarDirectoryPath(filepath.Join(o.kubeletDir, "plugins_registry")))
	if err != nil {
		return err
	}
	defer helper.Stop()
	slog.Info("serving the kubelet", "node", o.node, "version", version.Version)
	if err := d.publishUntilDone(ctx, helper); err != nil {
		return err
	}
	if failure, failed := errors.AsType[fatalError](context.Cause(ctx)); failed {
		return failure
	}
	return nil
}
