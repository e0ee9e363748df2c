package router

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"nswatch"
	"nswatch/bundle"
	"nswatch/calls"
)

// wakeTime is the least that a call may wait for a pod in a tenant that can be parked.
const wakeTime = time.Minute

// AllowWake takes a call's context, and the one to which Fission has given the function's timeout as
// its deadline for getting a pod. A function with a short timeout would lose the call that wakes it.
func (r *Router) AllowWake(call, bounded context.Context, tenant string) (context.Context, context.CancelFunc) {
	if deadline, isBounded := bounded.Deadline(); isBounded && time.Until(deadline) < wakeTime-time.Second && r.MayPark(tenant) {
		return context.WithTimeout(call, wakeTime)
	}
	return bounded, func() {}
}

// RefusesForQuota takes the executor's error. If that is for the tenant's quota, the call gets 429 and no bill.
func RefusesForQuota(call context.Context, tenant string, err error) bool {
	if err == nil {
		return false
	}
	_, cause, isQuota := strings.Cut(err.Error(), bundle.QuotaRefusal)
	if isQuota {
		calls.Refuse(call, nswatch.Verdict{Status: http.StatusTooManyRequests, RetryAfter: time.Second,
			Reason: fmt.Sprintf("the tenant %s needs another pod for this call, and is at its quota %s", tenant, cause)})
	}
	return isQuota
}
