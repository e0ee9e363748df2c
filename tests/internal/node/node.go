// Package node runs a package's tests on tools/node, a one-node cluster with
// real pods. The tests run inside its network, so they reach pods and Services
// by their own addresses, and nothing else.
package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"nswatch-tests/internal/cluster"
)

const (
	// Address is where pods reach a server of the test's own.
	Address = "10.243.0.1"
	// Busybox is an image that every node has. It sleeps unless given a command.
	Busybox = "local.test/busybox:1"

	// tools/node sets this to its folder, for every command that runs on it.
	dirVariable = "NSWATCH_NODE"
)

// Node is the cluster that this process runs on.
type Node struct{ *cluster.Cluster }

// Tool runs a script of tools/, and puts what it printed into any error.
func Tool(name string, args ...string) error { return run(tool(name, args...)) }

func tool(name string, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(cluster.Root(), "tools", name), args...)
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s (%w)", bytes.TrimSpace(output), err)
	}
	return nil
}

// Check says why no node can run on this machine, if none can.
func Check() error {
	if os.Getenv(dirVariable) != "" {
		return nil
	}
	return Tool("node", "check")
}

// Run is for TestMain: it starts a node, runs the tests again on it, and returns
// their exit code. If keep names a folder, the node there is used or started,
// and is left running.
func Run(m *testing.M, keep string) int {
	if os.Getenv(dirVariable) != "" {
		return m.Run()
	}
	if err := RunSelf(keep, os.Args[1:]...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// RunSelf runs this program again on a node, with these arguments. keep is as for Run.
func RunSelf(keep string, args ...string) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir := keep
	if keep == "" {
		if dir, err = os.MkdirTemp("", "nswatch-node-"); err != nil {
			return err
		}
		defer func() {
			if err = errors.Join(err, Tool("node", "down", dir)); err == nil {
				err = os.RemoveAll(dir)
			}
		}()
	}
	if Tool("node", "run", dir, "true") != nil {
		up := tool("node", "up", dir)
		if keep == "" {
			up.Env = append(os.Environ(), "NODE_OWNER="+strconv.Itoa(os.Getpid()))
		}
		if err := run(up); err != nil {
			return err
		}
	}
	// Ctrl-C reaches the tests too. This process stays, to end the node after them.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	tests := tool("node", append([]string{"run", dir, self}, args...)...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	if err := tests.Run(); err != nil {
		return fmt.Errorf("the tests failed (%w); the node's logs are in %s", err, dir)
	}
	return nil
}

// Connect returns the node that Run has put this process on.
func Connect() (_ Node, err error) {
	dir := os.Getenv(dirVariable)
	if dir == "" {
		return Node{}, errors.New("this process is not on a node: call node.Run from TestMain")
	}
	c := &cluster.Cluster{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if c.Admin, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return Node{}, err
	}
	c.Admin.QPS = -1
	c.Admin.WarningHandler = rest.NoWarnings{}
	if c.Client, err = kubernetes.NewForConfig(c.Admin); err != nil {
		return Node{}, err
	}
	c.Dynamic, err = dynamic.NewForConfig(c.Admin)
	return Node{c}, err
}

// LoadImage makes an image of programs, which are given as their path in the
// image and their path here.
func (n Node) LoadImage(name string, programs map[string]string, entrypoint ...string) (err error) {
	root, err := os.MkdirTemp("", "nswatch-image-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	for path, program := range programs {
		if err := run(exec.Command("install", "-D", "--", program, filepath.Join(root, path))); err != nil {
			return err
		}
	}
	if err := os.Chmod(root, 0o755); err != nil {
		return err
	}
	return Tool("node", append([]string{"image", n.Dir, name, root}, entrypoint...)...)
}

// SignalControllers signals the node's controller manager, scheduler, kubelet and kube-proxy.
func (n Node) SignalControllers(signal syscall.Signal) error {
	return n.Signal(signal, "controllers", "scheduler", "kubelet", "proxy")
}

// Signal signals programs of the node, which are named like their logs.
func (n Node) Signal(signal syscall.Signal, names ...string) error {
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join(n.Dir, name+".spawned"))
		if err != nil {
			return err
		}
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return err
		}
		if err := syscall.Kill(pid, signal); err != nil {
			return err
		}
	}
	return nil
}

// Command is the nswatch command that `make cli` builds, unless NSWATCH_COMMAND names another.
func Command() string {
	return cmp.Or(os.Getenv("NSWATCH_COMMAND"), filepath.Join(cluster.Root(), "build", "bin", "nswatch"))
}

// Result is how a run of the command ended. Exit is -1 if it did not start.
type Result struct {
	Args           []string
	Exit           int
	Stdout, Stderr string
}

// Nswatch runs the command as the cluster's admin.
func (n Node) Nswatch(args ...string) Result {
	var stdout, stderr strings.Builder
	command := exec.Command(Command(), append([]string{"--kubeconfig", n.Kubeconfig}, args...)...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		stderr.WriteString(err.Error() + ": run make cli")
	}
	return Result{args, command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Want returns an error unless the command exited so, and printed all these texts.
func (r Result) Want(exit int, texts ...string) error {
	printed := r.Stdout + r.Stderr
	ok := r.Exit == exit
	for _, text := range texts {
		ok = ok && strings.Contains(printed, text)
	}
	if ok {
		return nil
	}
	return fmt.Errorf("nswatch %s: want exit %d and %q, got exit %d and:\n%s", strings.Join(r.Args, " "), exit, texts, r.Exit, printed)
}
