// Helpers for the Go side. They save cgo calls, and keep Go pointers out of C.
#ifndef NSWATCH_GO_BRIDGE_H
#define NSWATCH_GO_BRIDGE_H

#include <stdlib.h>

#include "nswatch.h"

// The fields that events and records share. Its pointers are the object's.
typedef struct {
  const char *name, *uid, *phase, *reason, *plan, *sources[8];
  size_t sources_len, labels_len;
  uint64_t suspended, time, kind, delivery, attempt, generation;
} nswgo_tenant;

nswgo_tenant nswgo_read_tenant(const nsw_object *object);

// These give a zero value for a field that the object lacks.
uint64_t nswgo_number(const nsw_object *object, nsw_field field);
size_t nswgo_length(const nsw_object *object, nsw_field field);
const char *nswgo_text(const nsw_object *object, nsw_field field);
const char *nswgo_text_at(const nsw_object *object, nsw_field field, size_t index);
const nsw_object *nswgo_object_at(const nsw_object *object, nsw_field field, size_t index);
const nsw_object *nswgo_result(uint64_t result);

// These point the callbacks at Go, with a cgo.Handle as their user data.
nsw_status nswgo_open(nsw_options options, uintptr_t logger, uint64_t *manager, nsw_error *err);
nsw_status nswgo_subscribe(uint64_t manager, nsw_subscribe_options options, uintptr_t subscriber,
                           uint64_t *subscription, nsw_error *err);
nsw_status nswgo_set_billing_callback(uint64_t manager, uintptr_t callback, nsw_error *err);

#endif
