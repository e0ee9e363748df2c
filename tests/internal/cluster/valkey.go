package cluster

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

// Valkey is a server that keeps nothing on disk, and takes commands on a socket of its own too.
type Valkey struct {
	// Address is its host and port.
	Address string
	server  *exec.Cmd
	socket  string
}

// StartValkey listens on a free port of host. With withTLS, it shows the API server's certificate.
func (c *Cluster) StartValkey(ctx context.Context, host, password string, withTLS bool) (*Valkey, error) {
	program, err := Tool("valkey-server")
	if err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", host+":0")
	if err != nil {
		return nil, err
	}
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	v := &Valkey{Address: free.Addr().String(), socket: filepath.Join(c.Dir, "valkey-"+port)}
	args := []string{"--bind", host, "--unixsocket", v.socket, "--save", "", "--requirepass", password, "--port", port}
	if certs := filepath.Join(c.Dir, "certs", "apiserver"); withTLS {
		args = append(args, "--port", "0", "--tls-port", port, "--tls-auth-clients", "no", "--tls-cert-file", certs+".crt", "--tls-key-file", certs+".key")
	}
	v.server = exec.Command(program, args...)
	if err := errors.Join(free.Close(), v.server.Start()); err != nil {
		return nil, err
	}
	return v, Eventually(ctx, func() error { _, err := v.Ask(password, "PING"); return err })
}

// Ask returns the answer to a command.
func (v *Valkey) Ask(password string, command ...string) (string, error) {
	client := filepath.Join(filepath.Dir(v.server.Path), "valkey-cli")
	return output(exec.Command(client, append([]string{"-s", v.socket, "--no-auth-warning", "-a", password}, command...)...))
}

// Signal is for SIGSTOP and SIGCONT, between which it answers nothing.
func (v *Valkey) Signal(signal syscall.Signal) error { return v.server.Process.Signal(signal) }

// Close kills it, if it still runs.
func (v *Valkey) Close() {
	_ = v.server.Process.Kill()
	_ = v.server.Wait()
}
