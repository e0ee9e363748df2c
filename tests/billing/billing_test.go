// Package billing_test runs examples/billing as a process, and routers made of
// package calls against a real API server, under the chart's accounts.
package billing_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/calls"
	"nswatch/native"
)

const receiverToken = "the receiver's token"

type rig struct {
	*testing.T
	plane                    *cluster.Cluster
	program, address, ledger string
	// served counts the calls that have reached the function.
	served atomic.Uint64
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	r := &rig{T: t, program: filepath.Join(dir, "billing"), ledger: filepath.Join(dir, "ledger")}
	build := exec.Command("go", "build", "-race", "-o", r.program, "./billing")
	build.Dir, build.Stderr = filepath.Join(cluster.Root(), "examples"), t.Output()
	testutil.Check(t, build.Run())

	var err error
	r.plane, err = cluster.Start(cluster.Options{})
	testutil.Check(t, err)
	t.Cleanup(func() { testutil.Check(t, r.plane.Close()) })
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.Check(t, err)
	r.address = free.Addr().String()
	testutil.Check(t, r.plane.InstallChart(t.Context(), cluster.Values{
		"callers": map[string]any{"mode": "authenticated"},
		"usage":   map[string]any{"enabled": true, "intervalSeconds": 1, "url": "http://" + r.address + "/", "tokenSecret": "billing"},
	}))
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "billing"}, StringData: map[string]string{"token": receiverToken}}
	_, err = r.plane.Client.CoreV1().Secrets(cluster.FissionNamespace).Create(t.Context(), secret, metav1.CreateOptions{})
	testutil.Check(t, errors.Join(err, free.Close()))
	return r
}

// startReceiver returns the function that kills it.
func (r *rig) startReceiver() (kill func()) {
	command := exec.Command(r.program, "-listen", r.address, r.ledger)
	command.Env, command.Stderr = append(os.Environ(), "BILLING_TOKEN="+receiverToken), r.Output()
	testutil.Check(r.T, command.Start())
	kill = sync.OnceFunc(func() {
		if err := errors.Join(command.Process.Kill(), command.Wait()); err == nil || err.Error() != "signal: killed" {
			r.Errorf("the receiver ended before it was killed: %v", err)
		}
	})
	r.Cleanup(kill)
	return kill
}

type total struct{ Calls, BytesIn, BytesOut uint64 }

func (r *rig) totals() (totals map[string]total) {
	request, err := http.NewRequest(http.MethodGet, "http://"+r.address, nil)
	testutil.Check(r.T, err)
	request.Header.Set("Authorization", "Bearer "+receiverToken)
	response, err := http.DefaultClient.Do(request)
	testutil.Check(r.T, err)
	testutil.Check(r.T, errors.Join(json.NewDecoder(response.Body).Decode(&totals), response.Body.Close()))
	return totals
}

func (r *rig) open(role nswatch.Role) nswatch.NamespaceManager {
	config, err := r.plane.ServiceAccountConfig(r.Context(), cluster.FissionNamespace, "fission-"+string(role))
	testutil.Check(r.T, err)
	manager, err := native.Open(nswatch.Options{
		RESTConfig: config, Role: role, IgnoreEnv: true, FissionNamespace: cluster.FissionNamespace,
		RemovalStrategy: nswatch.NamespaceRemovalStrategyChart,
		Logger:          slog.New(slog.NewTextHandler(r.Output(), nil)),
	})
	testutil.Check(r.T, err)
	r.Cleanup(func() {
		_ = manager.Close()
		<-manager.Done()
	})
	testutil.Check(r.T, manager.WaitSynced(r.Context()))
	return manager
}

// router serves the function hello of acme, which answers with its caller's name.
type router struct {
	*httptest.Server
	manager nswatch.NamespaceManager
	drain   calls.Drain
}

func (r *rig) startRouter() *router {
	started := &router{manager: r.open(nswatch.RoleRouter)}
	function := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.served.Add(1)
		_, _ = io.Copy(io.Discard, request.Body)
		time.Sleep(2 * time.Millisecond) // So that calls are under way when the router stops.
		_, _ = io.WriteString(w, request.Header.Get(calls.CallerHeader))
	})
	target := calls.Target{Tenant: "acme", Function: "hello"}
	started.Server = httptest.NewUnstartedServer(calls.Handler(started.manager.(nswatch.CallAdmitter), target, function))
	started.drain.Add(started.Config)
	started.Start()
	r.Cleanup(started.Close)
	return started
}

func (r *rig) stop(old *router) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	testutil.Check(r.T, errors.Join(old.drain.Stop(ctx, 50*time.Millisecond), old.manager.(nswatch.Biller).FlushBilling(ctx), old.manager.Close()))
}

func call(client *http.Client, to *router) string {
	response, err := client.Post(to.URL+"/fission-function/acme/hello", "", strings.NewReader("ping"))
	if err != nil {
		return err.Error()
	}
	body, err := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body), errors.Join(err, response.Body.Close()))
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	testutil.Check(r.T, cluster.Eventually(r.Context(), func() error {
		if !condition() {
			return errors.New("still waiting for " + what)
		}
		return nil
	}))
}

func TestTheTotalsAreExactThoughRoutersRestartAndTheReceiverIsKilled(t *testing.T) {
	const timer = "system:serviceaccount:" + cluster.FissionNamespace + ":fission-timer"
	r := newRig(t)
	acme, err := r.plane.CreateNamespace(t.Context(), "acme", map[string]string{nswatch.ManagedNamespaceLabelKey: nswatch.ManagedNamespaceLabelValue})
	testutil.Check(t, err)
	kill := r.startReceiver()
	var current atomic.Pointer[router]
	current.Store(r.startRouter())

	client := calls.TriggerClient(r.open(nswatch.RoleTimer).(nswatch.TriggerCallPreparer), http.DefaultClient)
	if stranger := call(http.DefaultClient, current.Load()); !strings.HasPrefix(stranger, "401 ") {
		t.Fatalf("a call with no token got %s", stranger)
	}
	if answer := call(client, current.Load()); answer != "200 "+timer+"<nil>" {
		t.Fatalf("the timer got %s", answer)
	}

	var callers sync.WaitGroup
	calling, endCalls := context.WithCancel(t.Context())
	defer callers.Wait()
	defer endCalls()
	for range 4 {
		callers.Go(func() {
			for calling.Err() == nil {
				call(client, current.Load())
			}
		})
	}
	for range 3 {
		kill()
		old, before := current.Swap(r.startRouter()), r.served.Load()
		r.await("more calls", func() bool { return r.served.Load() > before+100 })
		kill = r.startReceiver()
		r.stop(old)
	}
	r.stop(current.Load())

	served := r.served.Load()
	want := map[string]total{"acme/" + string(acme.UID) + "/": {served, served * uint64(len("ping")), served * uint64(len(timer))}}
	if got := r.totals(); !maps.Equal(got, want) {
		t.Errorf("the totals are %v, want %v", got, want)
	}
	if ledger, err := os.ReadFile(r.ledger); err != nil || !bytes.Contains(ledger, []byte(nswatch.BillingJoined)) {
		t.Errorf("the ledger does not say that the tenant joined: %v\n%s", err, ledger)
	}
}
