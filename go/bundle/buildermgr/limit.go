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

// buildsAtOnce is each tenant's share through v1.24, where Fission has no queue of builds. It is Fission's later default.
const buildsAtOnce = 5

var errTooLong = errors.New("the build took too long")

// Limit gives a labelled tenant's build its time limit, after its turn if it must wait for one. The build also
// stops if its package goes. Call end when the build has: it returns the line for the log of one that ran out of time.
func (b *Builds) Limit(ctx context.Context, pkg metav1.Object, waitsItsTurn bool) (_ context.Context, end func() (line string)) {
	limits, err := b.Manager.TimeLimits()
	// After an error the process is ending.
	if err != nil || b.IsAsInStock(pkg.GetNamespace()) {
		return ctx, func() string { return "" }
	}
	ctx, stop := context.WithCancelCause(ctx)
	go func() {
		for backoff.Sleep(ctx, time.Second) {
			if _, exists := b.Lookup("Package", cache.MetaObjectToName(pkg)); !exists {
				stop(errors.New("the package is no longer served"))
			}
		}
	}()
	leave := func() {}
	if waitsItsTurn {
		leave, _ = b.turns.Enter(ctx, pkg.GetNamespace(), buildsAtOnce) // The build then fails on its context.
	}
	limited, cancel := context.WithTimeoutCause(ctx, limits.Build, errTooLong)
	return limited, func() string {
		defer leave()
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
