package native

// #include "bridge.h"
import "C"

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"runtime/cgo"
	"runtime/debug"
	"time"

	"nswatch"
)

type billingCallback struct {
	manager *manager
	store   func(context.Context, []nswatch.BillingEvent) error
}

func (m *manager) SetBillingCallback(store func(context.Context, []nswatch.BillingEvent) error) error {
	if store == nil {
		return fmt.Errorf("%w: the billing callback is nil", nswatch.ErrInvalidArgument)
	}
	callback := cgo.NewHandle(billingCallback{m, store})
	m.life.enter()
	err := call(func(err *C.nsw_error) C.nsw_status {
		return C.nswgo_set_billing_callback(m.handle, C.uintptr_t(callback), err)
	})
	if err != nil {
		nswgoBillingRelease(C.uintptr_t(callback))
	}
	return err
}

// deliver runs store in a goroutine, since neither a panic nor runtime.Goexit may reach the core's thread.
func (b billingCallback) deliver(batchJSON string) (err error) {
	var batch []nswatch.BillingEvent
	if err := json.Unmarshal([]byte(batchJSON), &batch); err != nil {
		return err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		returned := false
		defer func() {
			if cause := recover(); !returned {
				err = fmt.Errorf("panicked: %v\n%s", cause, debug.Stack())
			}
		}()
		err = b.store(b.manager.ctx, batch)
		returned = true
	}()
	<-done
	return err
}

//export nswgoBilling
func nswgoBilling(self C.uintptr_t, batchJSON *C.char) C.uint32_t {
	callback := cgo.Handle(self).Value().(billingCallback)
	err := callback.deliver(C.GoString(batchJSON))
	if err != nil {
		callback.manager.logger.log(C.NSW_LOG_WARN, "the billing callback failed", "error", err)
	}
	return flag(err != nil)
}

//export nswgoBillingRelease
func nswgoBillingRelease(self C.uintptr_t) {
	cgo.Handle(self).Value().(billingCallback).manager.life.leave()
	cgo.Handle(self).Delete()
}

func (m *manager) FlushBilling(ctx context.Context) error {
	return request(ctx, func(args *arguments, timeout C.uint32_t) error {
		return args.call(func(err *C.nsw_error) C.nsw_status { return C.nsw_flush_billing(m.handle, timeout, err) })
	})
}

func (m *manager) IsBilling() (bool, error) {
	var isBilling C.uint32_t
	err := call(func(err *C.nsw_error) C.nsw_status { return C.nsw_is_billing(m.handle, &isBilling, err) })
	return isBilling != 0, err
}

func (m *manager) CountBuild(tenant, environment string, passed time.Duration) error {
	var args arguments
	name, of := args.text("the tenant", tenant), args.text("the environment", environment)
	millis := C.uint32_t(min(max(passed.Milliseconds(), 0), math.MaxUint32))
	return args.call(func(err *C.nsw_error) C.nsw_status { return C.nsw_count_build(m.handle, name, of, millis, err) })
}

func (m *manager) CountStorage(tenant, uid string, bytes uint64) error {
	var args arguments
	name, of := args.text("the tenant", tenant), args.text("the UID", uid)
	return args.call(func(err *C.nsw_error) C.nsw_status {
		return C.nsw_count_storage(m.handle, name, of, C.uint64_t(bytes), err)
	})
}

func (m *manager) Usage() (usage nswatch.Usage, err error) {
	err = withResult(&arguments{}, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
		return C.nsw_get_usage(m.handle, result, err)
	}, func(o object) {
		usage = nswatch.Usage{
			Functions:       children(o, C.NSW_FIELD_RECORDS, readFunctionUsage),
			Refusals:        o.counts(C.NSW_FIELD_REFUSALS),
			Tenants:         children(o, C.NSW_FIELD_ACTIVITY, readActivity),
			EventsQueued:    o.number(C.NSW_FIELD_QUEUED),
			EventsDelivered: o.number(C.NSW_FIELD_DELIVERED),
			EventsDropped:   o.number(C.NSW_FIELD_DROPPED),
		}
	})
	return usage, err
}

func readActivity(o object) nswatch.TenantActivity {
	return nswatch.TenantActivity{
		Tenant:         o.text(C.NSW_FIELD_TENANT),
		RecentCalls:    o.number(C.NSW_FIELD_RECENT_CALLS),
		RecentRefusals: o.number(C.NSW_FIELD_RECENT_REFUSALS),
		Refusals:       o.counts(C.NSW_FIELD_REFUSALS),
	}
}

func readFunctionUsage(o object) nswatch.FunctionUsage {
	return nswatch.FunctionUsage{
		Tenant:   o.text(C.NSW_FIELD_TENANT),
		Function: o.text(C.NSW_FIELD_NAME),
		Calls:    o.counts(C.NSW_FIELD_CALLS),
		Duration: time.Duration(o.number(C.NSW_FIELD_DURATION)),
		BytesIn:  o.number(C.NSW_FIELD_BYTES_IN),
		BytesOut: o.number(C.NSW_FIELD_BYTES_OUT),
	}
}

func (o object) counts(field C.nsw_field) map[string]uint64 {
	counts := map[string]uint64{}
	for i := range o.length(field) {
		entry := o.objectAt(field, i)
		counts[entry.text(C.NSW_FIELD_NAME)] = entry.number(C.NSW_FIELD_COUNT)
	}
	return counts
}
