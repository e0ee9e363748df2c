package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/native"
)

// The managers run in a process of their own, the host, so that the driver's
// memory is not counted. It is this test binary, with hostVariable set.
const hostVariable = "NSWATCH_SOAK_HOST"

// removedRecords is more than the core keeps.
const removedRecords = 2000

type hostConfig struct {
	Seed        uint64
	Kubeconfigs map[nswatch.Role]string
}

type question struct{ Measure bool }

type report struct {
	Roles map[nswatch.Role]roleReport
	Usage usage
}

type roleReport struct {
	Snapshot    []string
	Status      nswatch.Status
	Subscribers map[string]belief
}

type role struct {
	manager     nswatch.NamespaceManager
	subscribers map[string]*subscriber
}

func openRole(name nswatch.Role, config hostConfig) (*role, error) {
	manager, err := native.Open(nswatch.Options{
		Kubeconfig:       config.Kubeconfigs[name],
		IgnoreEnv:        true,
		FissionNamespace: cluster.FissionNamespace,
		RemovalStrategy:  nswatch.NamespaceRemovalStrategyDispatchRemove,
		Provision:        name == nswatch.RoleExecutor,
		WaitForRole:      name,
		Component:        string(name),
		Logger:           slog.New(slog.NewTextHandler(os.Stderr, nil)),
	})
	if err != nil {
		return nil, err
	}
	// Fill the bounded history of removed tenants, or its filling would look like a leak.
	ctx, cancel := context.WithTimeout(context.Background(), cluster.Patience)
	defer cancel()
	if err := manager.WaitSynced(ctx); err != nil {
		return nil, err
	}
	for i := range removedRecords {
		tenant := fmt.Sprintf("warmup-%06d", i)
		if err := errors.Join(manager.DispatchAdd(ctx, tenant), manager.DispatchRemove(ctx, tenant)); err != nil {
			return nil, err
		}
	}

	r := &role{manager: manager, subscribers: map[string]*subscriber{}}
	subscribe := func(name string, s *subscriber, options ...nswatch.SubscribeOption) error {
		r.subscribers[name] = s
		options = append(options, nswatch.WithStuckAfter(stuckAfter), nswatch.WithRetry(20*time.Millisecond, 500*time.Millisecond))
		_, err := manager.Subscribe(name, nswatch.Funcs{EventFunc: s.handle}, options...)
		return err
	}
	for i, name := range append(slices.Sorted(maps.Keys(faults)), "steady") {
		if err := subscribe(name, newSubscriber(config.Seed+uint64(i), faults[name], nil)); err != nil {
			return nil, err
		}
	}
	return r, subscribe("ordered", newSubscriber(config.Seed, nil, r.subscribers["failing"]), nswatch.After("failing"))
}

// serve answers each question on standard input with a report, until that ends.
func serve() error {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var config hostConfig
	err := in.Decode(&config)
	if err != nil {
		return err
	}
	roles := map[nswatch.Role]*role{}
	for name := range config.Kubeconfigs {
		if roles[name], err = openRole(name, config); err != nil {
			return err
		}
	}
	for asked := (question{}); in.Decode(&asked) == nil; {
		answer := report{Roles: map[nswatch.Role]roleReport{}}
		if asked.Measure {
			if answer.Usage, err = measure(); err != nil {
				return err
			}
		}
		for name, r := range roles {
			beliefs := map[string]belief{}
			for name, s := range r.subscribers {
				beliefs[name] = s.report()
			}
			answer.Roles[name] = roleReport{r.manager.Snapshot(), r.manager.Status(), beliefs}
		}
		if err := out.Encode(answer); err != nil {
			return err
		}
	}
	for _, r := range roles {
		if err := r.manager.Close(); err != nil {
			return err
		}
		<-r.manager.Done()
	}
	return nil
}

// host is the driver's end of that process.
type host struct {
	t       *testing.T
	command *exec.Cmd
	in      io.Writer
	out     *json.Decoder
}

func startHost(t *testing.T, config hostConfig) *host {
	log, err := os.Create(filepath.Join(t.TempDir(), "host.log"))
	testutil.Check(t, err)
	command := exec.Command(os.Args[0])
	// malloc counts each thread's cache of freed blocks as in use, and those fill over minutes.
	command.Env = append(os.Environ(), hostVariable+"=1", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0")
	command.Stderr = log
	in, err := command.StdinPipe()
	testutil.Check(t, err)
	out, err := command.StdoutPipe()
	testutil.Check(t, err)
	testutil.Check(t, command.Start())
	h := &host{t, command, in, json.NewDecoder(out)}
	t.Cleanup(func() {
		defer h.watchdog().Stop()
		_ = command.Process.Signal(syscall.SIGCONT)
		if err := errors.Join(in.Close(), command.Wait(), log.Close()); err != nil {
			t.Errorf("the host did not end cleanly: %v", err)
		}
		if text, err := os.ReadFile(log.Name()); t.Failed() && err == nil {
			lines := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool {
				return strings.Contains(line, "on purpose") || strings.Contains(line, "subscriber hanging is stuck")
			})
			t.Logf("the end of the host's log:\n%s", strings.Join(lines[max(0, len(lines)-200):], "\n"))
		}
	})
	testutil.Check(t, json.NewEncoder(in).Encode(config))
	return h
}

// watchdog ends a host that has stalled, with its stacks in the log.
func (h *host) watchdog() *time.Timer {
	return time.AfterFunc(cluster.Patience, func() { _ = h.command.Process.Signal(syscall.SIGQUIT) })
}

func (h *host) ask(asked question) (answer report) {
	defer h.watchdog().Stop()
	if err := errors.Join(json.NewEncoder(h.in).Encode(asked), h.out.Decode(&answer)); err != nil {
		h.t.Fatalf("the host has crashed or stalled: %v", err)
	}
	return answer
}
