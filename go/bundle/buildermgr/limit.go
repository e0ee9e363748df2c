package buildermgr

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch/internal/backoff"
)

// buildsAtOnce is the share of a tenant whose plan sets none, through v1.24, where Fission has no queue of builds. It is Fission's later default.
const buildsAtOnce = 5

var errTooLong = errors.New("the build took too long")

// AwaitTurn holds a labelled tenant's build back while it is still pending, through v1.24, so that a restart does not strand it.
func (b *Builds) AwaitTurn(ctx context.Context, pkg metav1.Object) (end func()) {
	if b.IsAsInStock(pkg.GetNamespace()) {
		return func() {}
	}
	// After an error the build fails on its context.
	end, _ = b.turns.Enter(ctx, pkg.GetNamespace(), b.ConcurrentBuilds(pkg.GetNamespace(), buildsAtOnce))
	return end
}

// Limit bills a build, and gives a labelled tenant's its time limit. That also stops if its package goes.
// Call end when the build has: it returns the line for the log of one that ran out of time.
func (b *Builds) Limit(ctx context.Context, pkg metav1.Object) (_ context.Context, end func() (line string)) {
	endBill := b.bill(ctx, pkg)
	limits, err := b.Manager.TimeLimits()
	// After an error the process is ending.
	if err != nil || b.IsAsInStock(pkg.GetNamespace()) {
		return ctx, func() string { endBill(); return "" }
	}
	ctx, stop := context.WithCancelCause(ctx)
	go func() {
		for backoff.Sleep(ctx, time.Second) {
			if _, exists := b.Lookup("Package", cache.MetaObjectToName(pkg)); !exists {
				stop(errors.New("the package is no longer served"))
			}
		}
	}()
	limited, cancel := context.WithTimeoutCause(ctx, limits.Build, errTooLong)
	return limited, func() string {
		endBill()
		defer stop(nil)
		defer cancel()
		if !errors.Is(context.Cause(limited), errTooLong) {
			return ""
		}
		line := fmt.Sprintf("The build did not end within the time limit of %v.", limits.Build)
		b.Warn("Package", pkg, "BuildTimedOut", line)
		return line + "\n"
	}
}
