//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"nswatch-tests/internal/cluster"
)

// scratchVariable is set inside the sandbox. It names a folder for the roles' roots.
const scratchVariable = "NSWATCH_E2E_SCRATCH"

// TestMain runs the tests again in network and mount namespaces of their own.
// The bundle listens on every interface and writes to fixed paths.
func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv("FISSION_BUNDLE") == "":
		fmt.Println("SKIPPED: the end-to-end tests need a ported bundle: make e2e FISSION_BUNDLE=path FISSION_SRC=path")
		os.Exit(m.Run())
	case os.Getenv(scratchVariable) == "":
		err = runInSandbox()
	default:
		if err = furnishSandbox(); err == nil {
			os.Exit(m.Run())
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func runInSandbox() error {
	// Nothing can be fetched from inside.
	for _, tool := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"} {
		if _, err := cluster.Tool(tool); err != nil {
			return err
		}
	}
	scratch, err := os.MkdirTemp("", "nswatch-e2e-")
	if err != nil {
		return err
	}
	command := exec.Command("/proc/self/exe", os.Args[1:]...)
	command.Env = append(os.Environ(), scratchVariable+"="+scratch, "NO_PROXY=*", "no_proxy=*")
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err = command.Start(); err != nil {
		err = fmt.Errorf("enter a user namespace: %w; allow unprivileged user namespaces, or run as root", err)
	} else {
		err = command.Wait()
	}
	// Seen from here it is empty. Never remove it recursively: it has bind mounts inside.
	return errors.Join(err, os.Remove(scratch))
}

func furnishSandbox() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w; allow unprivileged user namespaces, or run as root", err)
	}
	if err := unix.Mount("tmpfs", os.Getenv(scratchVariable), "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mount a tmpfs: %w", err)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	up, _ := unix.NewIfreq("lo")
	up.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	// On loopback this makes all of 10.0.0.0/8 local: every pod's and Service's address.
	alias, _ := unix.NewIfreq("lo:pods")
	return errors.Join(
		unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, up),
		alias.SetInet4Addr([]byte{10, 0, 0, 1}),
		unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias),
		unix.Close(socket))
}
