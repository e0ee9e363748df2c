package native

// #include "bridge.h"
import "C"

import (
	"time"

	"nswatch"
)

// object reads an nsw_object. It must not outlive its result or its callback.
type object struct{ pointer *C.nsw_object }

// withResult reads the result that a function of the C ABI gives, then frees it.
func withResult(args *arguments, give func(*C.uint64_t, *C.nsw_error) C.nsw_status, read func(object)) error {
	var result C.uint64_t
	if err := args.call(func(err *C.nsw_error) C.nsw_status { return give(&result, err) }); err != nil {
		return err
	}
	defer C.nsw_result_free(result, nil)
	read(object{C.nswgo_result(result)})
	return nil
}

func (o object) number(field C.nsw_field) uint64 { return uint64(C.nswgo_number(o.pointer, field)) }
func (o object) length(field C.nsw_field) int    { return int(C.nswgo_length(o.pointer, field)) }
func (o object) text(field C.nsw_field) string   { return C.GoString(C.nswgo_text(o.pointer, field)) }

func (o object) texts(field C.nsw_field) []string {
	texts := make([]string, o.length(field))
	for i := range texts {
		texts[i] = C.GoString(C.nswgo_text_at(o.pointer, field, C.size_t(i)))
	}
	return texts
}

func (o object) objectAt(field C.nsw_field, index int) object {
	return object{C.nswgo_object_at(o.pointer, field, C.size_t(index))}
}

func children[T any](o object, field C.nsw_field, read func(object) T) []T {
	items := make([]T, o.length(field))
	for i := range items {
		items[i] = read(o.objectAt(field, i))
	}
	return items
}

func readTenant(o object, tenant *C.nswgo_tenant) nswatch.NamespaceRecord {
	record := nswatch.NamespaceRecord{
		Name:      C.GoString(tenant.name),
		UID:       C.GoString(tenant.uid),
		Phase:     nswatch.NamespacePhase(C.GoString(tenant.phase)),
		Reason:    nswatch.RemovalReason(C.GoString(tenant.reason)),
		Plan:      C.GoString(tenant.plan),
		Suspended: tenant.suspended != 0,
		Sources:   make([]nswatch.NamespaceSource, tenant.sources_len),
		UpdatedAt: time.Unix(0, int64(tenant.time)),
	}
	for i := range record.Sources {
		record.Sources[i] = nswatch.NamespaceSource(C.GoString(tenant.sources[i]))
	}
	if tenant.labels_len > 0 {
		record.Labels = make(map[string]string, tenant.labels_len)
		for i := range int(tenant.labels_len) {
			label := o.objectAt(C.NSW_FIELD_LABELS, i)
			record.Labels[label.text(C.NSW_FIELD_NAME)] = label.text(C.NSW_FIELD_VALUE)
		}
	}
	return record
}

func readEvent(o object, tenant *C.nswgo_tenant) nswatch.NamespaceEvent {
	event := nswatch.NamespaceEvent{Record: readTenant(o, tenant), Attempt: int(tenant.attempt)}
	event.Time = event.Record.UpdatedAt
	switch tenant.kind {
	case C.NSW_EVENT_ADDED:
		event.Type = nswatch.NamespaceEventAdded
	case C.NSW_EVENT_RESYNCED:
		event.Type = nswatch.NamespaceEventResynced
	case C.NSW_EVENT_REMOVED:
		event.Type = nswatch.NamespaceEventRemoved
	case C.NSW_EVENT_RELEASED:
		event.Type = nswatch.NamespaceEventReleased
	}
	return event
}

func readRecord(o object) nswatch.NamespaceRecord {
	tenant := C.nswgo_read_tenant(o.pointer)
	record := readTenant(o, &tenant)
	record.Subscribers = children(o, C.NSW_FIELD_SUBSCRIBERS, readState)
	return record
}

func readState(o object) nswatch.SubscriberState {
	return nswatch.SubscriberState{
		Subscriber: o.text(C.NSW_FIELD_SUBSCRIBER),
		Tenant:     o.text(C.NSW_FIELD_TENANT),
		Phase:      nswatch.SubscriberPhase(o.text(C.NSW_FIELD_PHASE)),
		Failures:   int(o.number(C.NSW_FIELD_FAILURES)),
		LastError:  o.text(C.NSW_FIELD_ERROR),
	}
}

func readCounters(o object) nswatch.SubscriberStatus {
	return nswatch.SubscriberStatus{
		Name:      o.text(C.NSW_FIELD_NAME),
		Delivered: o.number(C.NSW_FIELD_DELIVERED),
		Failures:  o.number(C.NSW_FIELD_FAILURES),
		Queued:    int(o.number(C.NSW_FIELD_QUEUED)),
		Running:   int(o.number(C.NSW_FIELD_RUNNING)),
		Stuck:     int(o.number(C.NSW_FIELD_STUCK)),
		Latency: children(o, C.NSW_FIELD_LATENCY, func(bucket object) nswatch.LatencyBucket {
			return nswatch.LatencyBucket{
				UpperBound: time.Duration(bucket.number(C.NSW_FIELD_BOUND)),
				Count:      bucket.number(C.NSW_FIELD_COUNT),
			}
		}),
		LatencySum: time.Duration(o.number(C.NSW_FIELD_LATENCY_SUM)),
	}
}

func readStatus(o object) nswatch.Status {
	status := nswatch.Status{
		Synced:      o.number(C.NSW_FIELD_SYNCED) != 0,
		Healthy:     o.number(C.NSW_FIELD_HEALTHY) != 0,
		Error:       o.text(C.NSW_FIELD_ERROR),
		Staleness:   time.Duration(o.number(C.NSW_FIELD_STALENESS)),
		Relists:     o.number(C.NSW_FIELD_RELISTS),
		Tenants:     map[nswatch.NamespacePhase]int{},
		Subscribers: children(o, C.NSW_FIELD_SUBSCRIBERS, readCounters),
		Problems:    children(o, C.NSW_FIELD_PROBLEMS, readState),
	}
	for i := range o.length(C.NSW_FIELD_PHASES) {
		entry := o.objectAt(C.NSW_FIELD_PHASES, i)
		status.Tenants[nswatch.NamespacePhase(entry.text(C.NSW_FIELD_PHASE))] = int(entry.number(C.NSW_FIELD_COUNT))
	}
	return status
}
