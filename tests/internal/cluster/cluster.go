// Package cluster runs a real, throwaway Kubernetes control plane on loopback
// for tests and benchmarks. It never reads the user's kubeconfig.
package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Patience bounds every wait. It is long because test machines are loaded.
const Patience = 60 * time.Second

// Options says what to start besides etcd and the API server.
type Options struct {
	// Controllers adds kube-controller-manager, which makes pods from
	// Deployments and empties deleted namespaces.
	Controllers bool
	// APIServerFlags are added to kube-apiserver's. None may hold white space.
	APIServerFlags []string
}

// Cluster is a running control plane. Its clients are the admin's, unthrottled.
type Cluster struct {
	// Dir holds the logs and credentials. Close removes it.
	Dir        string
	Kubeconfig string
	Admin      *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
}

// Root returns the directory of the checkout that this package was built from.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Tool returns the path of helm, kubectl or a server, fetching it if need be.
func Tool(name string) (string, error) {
	path, err := output(exec.Command(filepath.Join(Root(), "tools", "kube-tool"), name))
	return strings.TrimSpace(path), err
}

// Start returns once the API server is ready. The control plane ends with this
// process even if Close is never called.
func Start(options Options) (_ *Cluster, err error) {
	dir, err := os.MkdirTemp("", "nswatch-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()
	err = c.control("up",
		"CONTROL_PLANE_OWNER="+strconv.Itoa(os.Getpid()),
		"APISERVER_FLAGS="+strings.Join(options.APIServerFlags, " "))
	if err != nil {
		return nil, err
	}
	if options.Controllers {
		if err := c.control("controllers"); err != nil {
			return nil, err
		}
	}
	if c.Admin, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return nil, err
	}
	c.Admin.QPS = -1
	c.Admin.WarningHandler = rest.NoWarnings{}
	if c.Client, err = kubernetes.NewForConfig(c.Admin); err != nil {
		return nil, err
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.Admin); err != nil {
		return nil, err
	}
	return c, nil
}

// Close stops the control plane and removes its files.
func (c *Cluster) Close() error {
	if err := c.control("down"); err != nil {
		return err
	}
	return os.RemoveAll(c.Dir)
}

// StopAPIServer kills the API server, with no chance to say goodbye.
func (c *Cluster) StopAPIServer() error { return c.control("stop") }

// StartAPIServer starts it again at the same address, and waits until it is ready.
func (c *Cluster) StartAPIServer() error { return c.control("start") }

// RestartAPIServer is StopAPIServer, then StartAPIServer.
func (c *Cluster) RestartAPIServer() error { return c.control("restart") }

// Backup copies etcd's data.
func (c *Cluster) Backup() error { return c.control("backup") }

// Restore goes back to the last Backup, and restarts the API server.
func (c *Cluster) Restore() error { return c.control("restore") }

func (c *Cluster) control(verb string, env ...string) error {
	command := exec.Command(filepath.Join(Root(), "tools", "control-plane"), verb, c.Dir)
	command.Env = append(os.Environ(), env...)
	_, err := output(command)
	return err
}

// output runs a command, and puts its standard error into any error.
func output(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(command.Path), command.Args[1], err, &stderr)
	}
	return string(stdout), err
}

// Eventually calls check until it returns nil. When ctx or Patience runs out,
// it returns the last error.
func Eventually(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for delay := 2 * time.Millisecond; ; delay = min(2*delay, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(delay):
		}
	}
}
