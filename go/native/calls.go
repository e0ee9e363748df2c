package native

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"nswatch"
	"nswatch/internal/backoff"
)

// reviewTimeout bounds the wait for the API server to judge a token, or to make one.
const reviewTimeout = 10 * time.Second

// sourceTimeout bounds the wait for a new pod's address to be reported.
const sourceTimeout = 8 * time.Second

var _ interface {
	nswatch.CallAdmitter
	nswatch.TriggerCallPreparer
	nswatch.ObjectChecker
	nswatch.FeatureAnnouncer
	nswatch.Biller
	nswatch.ResourceBiller
} = (*manager)(nil)

// poll repeats a call that does not wait, until it has an answer. A wait in the
// core would hold a thread for each caller, and a flood of them would end the process.
func poll(ctx context.Context, try func() error) error {
	for delay, waited := time.Millisecond, time.Duration(0); ; delay = min(delay+delay/2, 100*time.Millisecond) {
		err := try()
		if !errors.Is(err, context.DeadlineExceeded) || waited >= reviewTimeout {
			return err
		}
		if waited += delay; !backoff.Sleep(ctx, delay) {
			return fmt.Errorf("%w: %v", ctx.Err(), err)
		}
	}
}

func (m *manager) AdmitCall(ctx context.Context, call nswatch.Call) (nswatch.Verdict, error) {
	var verdict C.nsw_verdict
	began := time.Now()
	err := poll(ctx, func() error {
		var args arguments
		tenant, function := args.text("Tenant", call.Tenant), args.text("Function", call.Function)
		token := args.optionalText("Token", call.Token)
		if call.Source != "" {
			source := args.text("Source", call.Source)
			elsewhere := args.optionalText("FISSION_FUNCTION_NAMESPACE", os.Getenv("FISSION_FUNCTION_NAMESPACE"))
			return args.call(func(err *C.nsw_error) C.nsw_status {
				return C.nsw_admit_direct_call(m.handle, tenant, function, token, source, elsewhere, flag(time.Since(began) > sourceTimeout), &verdict, err)
			})
		}
		return args.call(func(err *C.nsw_error) C.nsw_status {
			return C.nsw_admit_call(m.handle, tenant, function, token, flag(call.Public), 0, &verdict, err)
		})
	})
	if err != nil {
		return nswatch.Verdict{}, err
	}
	return readVerdict(&verdict), nil
}

func readVerdict(verdict *C.nsw_verdict) nswatch.Verdict {
	text := C.GoString(&verdict.text[0])
	if verdict.status == 0 {
		return nswatch.Verdict{ID: uint64(verdict.call), Caller: text}
	}
	return nswatch.Verdict{Status: int(verdict.status), Reason: text, RetryAfter: time.Duration(verdict.retry_after_seconds) * time.Second}
}

func (m *manager) FinishCall(id uint64, result nswatch.CallResult) error {
	return call(func(err *C.nsw_error) C.nsw_status {
		if result.Refused {
			return C.nsw_refuse_call(C.uint64_t(id), C.uint32_t(result.Status), err)
		}
		return C.nsw_finish_call(C.uint64_t(id), C.uint32_t(result.Status), C.uint64_t(result.BytesIn), C.uint64_t(result.BytesOut), err)
	})
}

func (m *manager) PrepareTriggerCall(ctx context.Context, path string) (prepared nswatch.TriggerCall, err error) {
	err = poll(ctx, func() error {
		var args arguments
		text := args.text("the path", path)
		return withResult(&args, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
			return C.nsw_prepare_trigger_call(m.handle, text, 0, result, err)
		}, func(o object) {
			prepared = nswatch.TriggerCall{Token: o.text(C.NSW_FIELD_TOKEN), FollowsRedirects: o.number(C.NSW_FIELD_FOLLOWS_REDIRECTS) != 0}
		})
	})
	return prepared, err
}

func (m *manager) CheckObject(kind string, objectJSON []byte) (violations []string, refused bool, err error) {
	var args arguments
	kindText, objectText := args.text("the kind", kind), args.text("the object", string(objectJSON))
	err = withResult(&args, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
		return C.nsw_check_object(m.handle, kindText, objectText, result, err)
	}, func(o object) {
		violations, refused = o.texts(C.NSW_FIELD_VIOLATIONS), o.number(C.NSW_FIELD_REFUSED) != 0
	})
	return violations, refused, err
}

func (m *manager) AnnounceFeature(name string) error {
	var args arguments
	text := args.text("the name", name)
	return args.call(func(err *C.nsw_error) C.nsw_status { return C.nsw_announce_feature(m.handle, text, err) })
}
