package buildermgr

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch/internal/backoff"
)

// flushWithin is well inside a pod's grace period.
const flushWithin = 5 * time.Second

// bill counts a build's time as it passes, so that a crash loses only the last of it.
func (b *Builds) bill(ctx context.Context, pkg metav1.Object) (end func()) {
	tenant, environment := pkg.GetNamespace(), b.describe(pkg).Environment.Name
	ctx, end = context.WithCancel(ctx)
	go func() {
		for since, runs := time.Now(), true; runs; {
			runs = backoff.Sleep(ctx, time.Second)
			passed := time.Since(since).Truncate(time.Millisecond)
			// It fails only once the manager is closed.
			_ = b.Manager.CountBuild(tenant, environment, passed)
			since = since.Add(passed)
		}
	}()
	return end
}

func (b *Builds) flushBills() {
	ctx, cancel := context.WithTimeout(context.Background(), flushWithin)
	defer cancel()
	if err := b.Manager.FlushBilling(ctx); err != nil {
		b.Logger.Error("exiting with billing events that were not stored", "error", err)
	}
}
