package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/native"
)

const (
	trackOnly      = nswatch.NamespaceRemovalStrategyTrackOnly
	dispatchRemove = nswatch.NamespaceRemovalStrategyDispatchRemove
)

// lockedBuffer collects output that other goroutines write.
type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// says waits until the output holds this text.
func (b *lockedBuffer) says(t *testing.T, text string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		if !strings.Contains(b.String(), text) {
			return fmt.Errorf("the log does not say %q", text)
		}
		return nil
	})
}

// records makes the buffer a manager's log.
func (b *lockedBuffer) records(_ *testing.T, options *nswatch.Options) {
	options.Logger = slog.New(slog.NewTextHandler(b, nil))
}

// shownOnFailure returns a buffer that goes into the log of a test that fails.
func shownOnFailure(t *testing.T, title string) *lockedBuffer {
	buffer := &lockedBuffer{}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s:\n%s", title, buffer)
		}
	})
	return buffer
}

// as returns options for a manager that runs under an account and has no static tenant.
func as(t *testing.T, a account) nswatch.Options {
	t.Helper()
	return optionsFor(t, configOf(t, a.namespace, a.name))
}

func optionsFor(t *testing.T, config *rest.Config) nswatch.Options {
	return nswatch.Options{
		RESTConfig:       config,
		IgnoreEnv:        true,
		FissionNamespace: fissionNS,
		RemovalStrategy:  dispatchRemove,
		Logger:           slog.New(slog.NewTextHandler(shownOnFailure(t, "a manager's log"), nil)),
	}
}

func open(t *testing.T, options nswatch.Options) nswatch.NamespaceManager {
	t.Helper()
	m, err := native.Open(options)
	testutil.Check(t, err)
	t.Cleanup(func() { stop(t, m) })
	return m
}

func stop(t *testing.T, m nswatch.NamespaceManager) {
	t.Helper()
	if err := m.Close(); err != nil && !errors.Is(err, nswatch.ErrClosed) {
		t.Error(err)
	}
	select {
	case <-m.Done():
	case <-time.After(cluster.Patience):
		t.Error("the manager did not end")
	}
}

// startProvisioner runs the provisioner as the executor does, and waits until it has caught up.
func startProvisioner(t *testing.T, changes ...func(*testing.T, *nswatch.Options)) nswatch.NamespaceManager {
	t.Helper()
	options := as(t, executorAccount)
	options.Provision = true
	for _, change := range changes {
		change(t, &options)
	}
	m := open(t, options)
	testutil.Check(t, m.WaitSynced(patient(t)))
	testutil.Check(t, m.WaitSettled(patient(t)))
	return m
}

// shortGrace takes the chart's profile, with a grace period that a test can wait out.
func shortGrace(t *testing.T, options *nswatch.Options) {
	configMap, err := plane.Client.CoreV1().ConfigMaps(fissionNS).Get(t.Context(), "nswatch", metav1.GetOptions{})
	testutil.Check(t, err)
	options.Profile = []byte(strings.NewReplacer(`"revokeAfterSeconds": 30`, `"revokeAfterSeconds": 1`,
		// A provisioner with a profile of its own reads no settings, which would name this account.
		`"bindings": [`, `"bindings": [{"role": "caller", "serviceAccount": "fission-caller", "inTenant": true},`).Replace(configMap.Data["profile.json"]))
}

// provisionedTenant makes a tenant with nothing but the label, and waits for m's provisioner.
func provisionedTenant(t *testing.T, m nswatch.NamespaceManager) string {
	t.Helper()
	tenant := newTenant(t)
	waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)
	return tenant
}

func waitForPhase(t *testing.T, m nswatch.NamespaceManager, tenant string, want nswatch.NamespacePhase) {
	t.Helper()
	testutil.Eventually(t, func() error {
		record, err := m.Record(tenant)
		if err == nil && record.Phase != want {
			return fmt.Errorf("want the phase %s: %+v", want, record)
		}
		return err
	})
}

// waitUnhealthy waits for a status whose error holds each of the words.
func waitUnhealthy(t *testing.T, m nswatch.NamespaceManager, words ...string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		status := m.Status()
		if status.Healthy || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(status.Error, word) }) {
			return fmt.Errorf("want an error with %q; healthy: %v, error: %q", words, status.Healthy, status.Error)
		}
		return nil
	})
}

// history holds what happened to each tenant, in order.
type history struct {
	mu     sync.Mutex
	events map[string][]string
}

func (h *history) add(tenant, event string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.events == nil {
		h.events = map[string][]string{}
	}
	h.events[tenant] = append(h.events[tenant], event)
}

// is waits until a tenant's whole history is this.
func (h *history) is(t *testing.T, tenant string, want ...string) {
	t.Helper()
	var got []string
	err := cluster.Eventually(t.Context(), func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if got = slices.Clone(h.events[tenant]); len(got) < len(want) {
			return errors.New("too few events")
		}
		return nil
	})
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("history of %s:\n got %q\nwant %q", tenant, got, want)
	}
}

// listen records each event as its type, with the reason if there is one.
func listen(t *testing.T, m nswatch.NamespaceManager) *history {
	t.Helper()
	h := &history{}
	testutil.Check(t, errOf(m.Subscribe("history", nswatch.Funcs{EventFunc: func(_ context.Context, event nswatch.NamespaceEvent) error {
		h.add(event.Record.Name, strings.TrimSpace(fmt.Sprint(event.Type, " ", event.Record.Reason)))
		return nil
	}})))
	return h
}

// left is what a subscriber hears of a tenant that came and went, under dispatch-remove.
func left(reason string) []string {
	return []string{"added", "removed " + reason, "released " + reason}
}
