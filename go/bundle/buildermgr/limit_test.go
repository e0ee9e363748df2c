//go:build cgo

package buildermgr

import (
	"context"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch/internal/testutil"
)

func TestEndlessBuildsRunOutOfTimeAndHoldUpOnlyTheirTenant(t *testing.T) {
	r, b := start(t)
	r.Cluster.Label("b")
	r.Cluster.Settings(`{"limits": {"buildSeconds": 1}}`)
	testutil.Eventually(t, func() bool { limits, _ := r.Manager.TimeLimits(); return limits.Build == time.Second })
	r.RunPods(t, "Package", "a/p", "b/p")
	begin := func(namespace string) (context.Context, func() string) {
		pkg := &metav1.ObjectMeta{Namespace: namespace, Name: "p"}
		leave := b.AwaitTurn(t.Context(), pkg)
		ctx, end := b.Limit(t.Context(), pkg)
		return ctx, func() string { defer leave(); return end() }
	}
	var endless context.Context
	var end func() string
	for range buildsAtOnce {
		endless, end = begin("a")
	}
	next := make(chan context.Context, 1)
	go func() { ctx, _ := begin("a"); next <- ctx }()
	if _, end := begin("b"); end() != "" {
		t.Error("a neighbour's quick build ran out of time")
	}
	if static, _ := begin("static"); static != t.Context() {
		t.Error("a static namespace's build is limited")
	}
	if <-endless.Done(); len(next) > 0 {
		t.Error("a build began beyond the tenant's share")
	}
	if line := end(); !strings.Contains(line, "time limit of 1s") {
		t.Errorf("the log gets %q", line)
	}
	if err := (<-next).Err(); err != nil {
		t.Errorf("the wait counted against the next build: %v", err)
	}
}

func TestBuildOfADeletedPackageStops(t *testing.T) {
	r, b := start(t)
	r.RunPods(t, "Package")
	ctx, end := b.Limit(t.Context(), &metav1.ObjectMeta{Namespace: "a", Name: "gone"})
	if <-ctx.Done(); end() != "" {
		t.Error("it ran out of time")
	}
}
