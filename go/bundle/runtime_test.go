//go:build cgo

package bundle_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
	"nswatch/observe"
)

func TestKeyPrefersTheNamespacesOwnEntry(t *testing.T) {
	m := map[string]int{"a": 1}
	if bundle.Key(m, "a") != "a" || bundle.Key(m, "b") != "b" {
		t.Error("a stock map's keys have changed")
	}
	if bundle.Collapse(m, 2); len(m) != 1 || m[bundle.Key(m, "a")] != 2 {
		t.Errorf("the map is %v", m)
	}
}

func TestTenantIsConfirmedOnceItsObjectsAreIn(t *testing.T) {
	r := rig.New(t, nswatch.RoleTimer).Open(t)
	if phase := r.Phase("a"); phase == nswatch.NamespacePhaseActive {
		t.Error("a role that has not started has confirmed a tenant")
	}
	r.Client.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.GetNamespace() == "barred", nil, apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no binding"))
	})
	informer := r.RunPods(t, "Pod", "barred/x", "b/x")
	r.Join(t, "barred")
	r.Join(t, "b")
	r.AwaitActive(t, "b")
	if keys := informer.GetStore().ListKeys(); len(keys) != 1 || r.Phase("barred") == nswatch.NamespacePhaseActive {
		t.Errorf("the store has %q, and the barred tenant is %s", keys, r.Phase("barred"))
	}

	r.Join(t, "idle")
	r.AwaitActive(t, "idle")
	for _, action := range r.Client.Actions() {
		if action.GetNamespace() == "idle" {
			t.Errorf("an idle tenant has cost a %s", action.GetVerb())
		}
	}
	testutil.Eventually(t, func() bool {
		problems := r.Manager.Status().Problems
		return len(problems) == 1 && strings.Contains(problems[0].LastError, `*v1.Pod has not read the namespace "barred"`)
	})
}

func TestReadinessWaitsForCachesAndTheRolesOwnProbe(t *testing.T) {
	var serving atomic.Bool
	probe := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !serving.Load() {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer probe.Close()
	r := rig.New(t, nswatch.RoleRouter)
	r.Add(bundle.Hooks{HealthURL: probe.URL})
	handler := bundle.StatusHandler(r.Open(t).Runtime, observe.NewCollector(r.Manager))
	expect := func(path, peer string, status int, text string) {
		t.Helper()
		request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.RemoteAddr = peer
		if handler.ServeHTTP(response, request); response.Code != status || !strings.Contains(response.Body.String(), text) {
			t.Errorf("%s: %d %s", path, response.Code, response.Body)
		}
	}

	const pod, local = "10.0.0.7:1", "127.0.0.1:1"
	expect("/readyz", pod, http.StatusServiceUnavailable, "not all in")
	r.RunPods(t, "Pod")
	expect("/readyz", pod, http.StatusServiceUnavailable, "not serving yet")
	serving.Store(true)
	expect("/readyz", pod, http.StatusOK, "ok")
	r.AwaitActive(t, "a")
	r.AwaitActive(t, "static")
	expect("/metrics", pod, http.StatusOK, `nswatch_tenants{phase="active"} 2`)
	expect("/status", pod, http.StatusForbidden, "port-forward")
	expect("/status", local, http.StatusOK, `"synced":true`)
}

func TestStartUpLeavesABusyServerAlone(t *testing.T) {
	r := &bundle.Runtime{Config: bundle.Config{Logger: slog.New(slog.DiscardHandler)}}
	faketime.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		tries := 0
		_ = r.RetryUntilDone(ctx, "start", func(context.Context) error { tries++; return apierrors.NewTooManyRequests("busy", 40) })
		if tries != 2 {
			t.Errorf("%d tries in a minute", tries)
		}
	})
}
