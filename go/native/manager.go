package native

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"time"

	"nswatch"
)

const (
	// A wait in the core cannot see a context, so it is cut into slices.
	waitSliceMillis = 50
	// A request to the cluster gives up after this, if its context has no deadline.
	requestTimeout = time.Minute
)

type manager struct {
	mirror
	ctx    context.Context
	cancel context.CancelFunc
	logger *logger
	life   *lifetime
}

// change makes a call that may alter the snapshot.
func (m *manager) change(args *arguments, function func(*C.nsw_error) C.nsw_status) error {
	defer m.catchUp()
	return args.call(function)
}

func (m *manager) inject(observation []byte) error {
	var args arguments
	text := args.text("the observation", string(observation))
	return m.change(&args, func(err *C.nsw_error) C.nsw_status { return C.nsw_inject(m.handle, text, err) })
}

func (m *manager) Bootstrap(ctx context.Context, names ...string) error {
	var args arguments
	texts, count := args.texts("a name", names)
	if err := m.change(&args, func(err *C.nsw_error) C.nsw_status { return C.nsw_bootstrap(m.handle, texts, count, err) }); err != nil {
		return err
	}
	return m.awaitAnswers(ctx, names...)
}

func (m *manager) AddNamespace(name string) (bool, error) {
	var args arguments
	var isNew C.uint32_t
	text := args.text("the name", name)
	err := m.change(&args, func(err *C.nsw_error) C.nsw_status { return C.nsw_add(m.handle, text, &isNew, err) })
	return isNew != 0, err
}

func (m *manager) DispatchAdd(ctx context.Context, name string) error {
	if _, err := m.AddNamespace(name); err != nil {
		return err
	}
	return m.awaitAnswers(ctx, name)
}

func (m *manager) DispatchRemove(ctx context.Context, name string) error {
	var args arguments
	text := args.text("the name", name)
	if err := m.change(&args, func(err *C.nsw_error) C.nsw_status { return C.nsw_remove(m.handle, text, err) }); err != nil {
		return err
	}
	return m.awaitAnswers(ctx, name)
}

func (m *manager) DispatchResync(ctx context.Context, name string) error {
	var args arguments
	text := args.optionalText("the name", name)
	if err := args.call(func(err *C.nsw_error) C.nsw_status { return C.nsw_resync(m.handle, text, err) }); err != nil {
		return err
	}
	return m.awaitAnswers(ctx, name)
}

// awaitAnswers waits until subscribers have answered about each tenant ("" for
// all of them), and reports those that have not confirmed.
func (m *manager) awaitAnswers(ctx context.Context, names ...string) error {
	if inHandler() {
		return nil
	}
	var failures []error
	for _, name := range names {
		if err := m.wait(ctx, C.NSW_WAIT_SETTLED, name); err != nil {
			return err
		}
		var states []nswatch.SubscriberState
		if name == "" {
			states = m.Status().Problems
		} else if record, err := m.Record(name); err == nil {
			states = record.Subscribers
		}
		for _, state := range states {
			if state.Failures > 0 || state.Phase == nswatch.SubscriberStuck {
				failures = append(failures, fmt.Errorf("%w: %s on %s (%s): %s",
					nswatch.ErrDelivery, state.Subscriber, state.Tenant, state.Phase, state.LastError))
			}
		}
	}
	return errors.Join(failures...)
}

func (m *manager) WaitSynced(ctx context.Context) error  { return m.wait(ctx, C.NSW_WAIT_SYNCED, "") }
func (m *manager) WaitHealthy(ctx context.Context) error { return m.wait(ctx, C.NSW_WAIT_HEALTHY, "") }

func (m *manager) WaitSettled(ctx context.Context) error {
	if inHandler() {
		return fmt.Errorf("%w: a handler cannot wait for deliveries to settle: wait from another goroutine", nswatch.ErrInvalidArgument)
	}
	return m.wait(ctx, C.NSW_WAIT_SETTLED, "")
}

func (m *manager) wait(ctx context.Context, condition C.nsw_condition, name string) error {
	for {
		ended := ctx.Err()
		slice := flag(ended == nil) * waitSliceMillis
		var args arguments
		text := args.optionalText("the name", name)
		err := args.call(func(err *C.nsw_error) C.nsw_status { return C.nsw_wait(m.handle, condition, text, slice, err) })
		if !errors.Is(err, context.DeadlineExceeded) {
			m.catchUp()
			return err
		}
		if ended != nil {
			return fmt.Errorf("%w: %v", ended, err)
		}
	}
}

func (m *manager) EnsureNamespaceSA(ctx context.Context, name string) error {
	return request(ctx, func(args *arguments, timeout C.uint32_t) error {
		text := args.text("the name", name)
		return args.call(func(err *C.nsw_error) C.nsw_status { return C.nsw_ensure_namespace_sa(m.handle, text, timeout, err) })
	})
}

func (m *manager) FormerTenants(ctx context.Context) ([]string, error) {
	var names []string
	err := request(ctx, func(args *arguments, timeout C.uint32_t) error {
		return withResult(args, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
			return C.nsw_former_tenants(m.handle, timeout, result, err)
		}, func(o object) { names = o.texts(C.NSW_FIELD_TENANTS) })
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

// request runs a call that waits for the cluster, and returns early if ctx ends.
func request(ctx context.Context, function func(args *arguments, timeout C.uint32_t) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	timeout := requestTimeout
	if deadline, set := ctx.Deadline(); set {
		// A little early, so that the core's message, which says what is in the way, wins.
		timeout = max(time.Until(deadline)/20*19, 0)
	}
	answer := make(chan error, 1)
	go func() {
		var args arguments
		answer <- function(&args, args.milliseconds("the timeout", timeout))
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *manager) Record(name string) (nswatch.NamespaceRecord, error) {
	var args arguments
	records, err := m.records(&args, args.text("the name", name))
	if err != nil {
		return nswatch.NamespaceRecord{}, err
	}
	return records[0], nil
}

func (m *manager) Records() ([]nswatch.NamespaceRecord, error) { return m.records(&arguments{}, nil) }

func (m *manager) records(args *arguments, name *C.char) (records []nswatch.NamespaceRecord, err error) {
	defer m.catchUp()
	err = withResult(args, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
		return C.nsw_records(m.handle, name, result, err)
	}, func(o object) { records = children(o, C.NSW_FIELD_RECORDS, readRecord) })
	return records, err
}

func (m *manager) Status() (status nswatch.Status) {
	defer m.catchUp()
	err := withResult(&arguments{}, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
		return C.nsw_get_status(m.handle, result, err)
	}, func(o object) { status = readStatus(o) })
	if err != nil {
		status.Error = err.Error()
	}
	return status
}

func (m *manager) Close() error {
	if err := call(func(err *C.nsw_error) C.nsw_status { return C.nsw_close(m.handle, err) }); err != nil {
		return err
	}
	m.cancel()
	m.life.leave()
	return nil
}

func (m *manager) Done() <-chan struct{} { return m.life.done }
