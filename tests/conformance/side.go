//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
)

const suitesFolder = "test/integration/suites"

// onNewNode runs this program again, for one side, on a node that nothing has used.
func onNewNode(given inputs, side string) error {
	if err := os.RemoveAll(given.log(side)); err != nil {
		return err
	}
	return node.RunSelf("", side)
}

func runSide(given inputs, side string) error {
	n, err := node.Connect()
	if err != nil {
		return err
	}
	variables, err := loadImages(n, given.images)
	if err != nil {
		return err
	}
	if err := install(n, given, side); err != nil {
		return err
	}
	// The suite expects these on localhost, as its own CI forwards them.
	if err := errors.Join(forward("8888", "router.fission:80"), forward("8889", "router-internal.fission:8889")); err != nil {
		return err
	}
	master, err := n.Client.CoreV1().Secrets(cluster.FissionNamespace).Get(context.Background(), "fission-internal-auth", metav1.GetOptions{})
	if err != nil {
		return err
	}
	variables = append(variables, "KUBECONFIG="+n.Kubeconfig, "FISSION_NAMESPACE="+cluster.FissionNamespace,
		"FISSION_INTERNAL_AUTH_SECRET="+string(master.Data["secret"]), "LOG_DIR="+filepath.Join(given.output, side))

	log, err := os.Create(given.log(side))
	if err != nil {
		return err
	}
	for _, suite := range given.suites {
		if err := runSuite(given, suite, variables, log); err != nil {
			return errors.Join(err, log.Close())
		}
	}
	return log.Close()
}

// runSuite runs each failed test once more, alone. On a busy machine some fail by chance on either
// side, as when Fission's command and its executor write the same function.
func runSuite(given inputs, suite string, variables []string, log *os.File) error {
	run := func(flags ...string) error {
		command := exec.Command("go", append([]string{"tool", "test2json", suite, "-test.v=test2json", "-test.timeout=60m"}, flags...)...)
		command.Dir = filepath.Join(given.checkout, suitesFolder, strings.TrimSuffix(filepath.Base(suite), ".test"))
		command.Env, command.Stdout, command.Stderr = append(os.Environ(), variables...), log, os.Stderr
		// The log says which tests failed. One that never ended counts as failed.
		if err := command.Run(); command.ProcessState == nil || !command.ProcessState.Exited() {
			return err
		}
		return nil
	}
	if err := logUnrunnable(log, suite, given.only); err != nil {
		return err
	}
	if err := run("-test.parallel=6", "-test.run="+given.only, "-test.skip="+exactly(slices.Collect(maps.Keys(unrunnable)))); err != nil {
		return err
	}
	sofar, err := readResults(log.Name())
	if again := sofar.failedOnce(); len(again) > 0 {
		return run("-test.parallel=1", "-test.run="+exactly(again))
	}
	return err
}

func exactly(names []string) string { return "^(" + strings.Join(names, "|") + ")$" }

// loadImages returns the variables that name the images for the suite.
func loadImages(n node.Node, folder string) (variables []string, _ error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		image, err := url.PathUnescape(entry.Name())
		if err != nil {
			return nil, fmt.Errorf("the image %s: %w", entry.Name(), err)
		}
		if strings.HasSuffix(image, "_IMAGE") {
			image = "local.test/" + strings.ToLower(image) + ":1"
			variables = append(variables, entry.Name()+"="+image)
		}
		if err := node.Tool("node", "image", n.Dir, image, filepath.Join(folder, entry.Name())+"/", "/start"); err != nil {
			return nil, err
		}
	}
	return variables, nil
}

// install leaves the namespace default, which the suite uses, static on stock Fission, and a
// tenant by its label alone on the port.
func install(n node.Node, given inputs, side string) error {
	ctx := context.Background()
	values := "storagesvc.archivePruner.interval=1"
	if side == port {
		values += ",defaultNamespace=unused"
		if _, err := n.Kubectl(ctx, "", "create", "namespace", "unused"); err != nil {
			return err
		}
	}
	if err := node.Tool("fission-on-node", n.Dir, given.checkout, given.bundles[side], given.fetcher, "--set", values); err != nil || side == stock {
		return err
	}
	const forTestIngress = "betweenTenants: {ingress: {annotations: [foo], tlsSecrets: [dummy]}}"
	if _, err := n.Helm(ctx, forTestIngress, "install", "nswatch", cluster.Chart(), "--namespace", cluster.FissionNamespace, "--values", "-"); err != nil {
		return err
	}
	if err := n.Label(ctx, metav1.NamespaceDefault); err != nil {
		return err
	}
	return n.Nswatch("wait", metav1.NamespaceDefault, "--timeout", "3m").Want(0)
}

// forward lasts as long as the process.
func forward(localPort, service string) error {
	// A Service leads to its pod a moment after that is ready.
	err := cluster.Eventually(context.Background(), func() error {
		server, err := net.Dial("tcp", service)
		if err != nil {
			return err
		}
		return server.Close()
	})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+localPort)
	if err != nil {
		return err
	}
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // The suite reports a broken connection.
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go func() {
				server, err := net.Dial("tcp", service)
				if err != nil {
					_ = client.Close()
					return
				}
				go pipe(server, client)
				pipe(client, server)
			}()
		}
	}()
	return nil
}
