//go:build cgo

#include "bridge.h"

#include "_cgo_export.h"

uint64_t nswgo_number(const nsw_object *object, nsw_field field) {
  uint64_t value = 0;
  nsw_get_number(object, field, &value, NULL);
  return value;
}

size_t nswgo_length(const nsw_object *object, nsw_field field) {
  size_t value = 0;
  nsw_get_length(object, field, &value, NULL);
  return value;
}

const char *nswgo_text(const nsw_object *object, nsw_field field) {
  const char *value = "";
  nsw_get_text(object, field, &value, NULL);
  return value;
}

const char *nswgo_text_at(const nsw_object *object, nsw_field field, size_t index) {
  const char *value = "";
  nsw_get_text_at(object, field, index, &value, NULL);
  return value;
}

const nsw_object *nswgo_object_at(const nsw_object *object, nsw_field field, size_t index) {
  const nsw_object *value = NULL;
  nsw_get_object_at(object, field, index, &value, NULL);
  return value;
}

const nsw_object *nswgo_result(uint64_t result) {
  const nsw_object *object = NULL;
  nsw_result_object(result, &object, NULL);
  return object;
}

nswgo_tenant nswgo_read_tenant(const nsw_object *object) {
  nswgo_tenant tenant = {
      .name = nswgo_text(object, NSW_FIELD_NAME),
      .uid = nswgo_text(object, NSW_FIELD_UID),
      .phase = nswgo_text(object, NSW_FIELD_PHASE),
      .reason = nswgo_text(object, NSW_FIELD_REASON),
      .plan = nswgo_text(object, NSW_FIELD_PLAN),
      .suspended = nswgo_number(object, NSW_FIELD_SUSPENDED),
      .labels_len = nswgo_length(object, NSW_FIELD_LABELS),
      .time = nswgo_number(object, NSW_FIELD_TIME),
  };
  size_t sources = nswgo_length(object, NSW_FIELD_SOURCES);
  size_t room = sizeof tenant.sources / sizeof *tenant.sources;
  for (; tenant.sources_len < sources && tenant.sources_len < room; tenant.sources_len++) {
    tenant.sources[tenant.sources_len] = nswgo_text_at(object, NSW_FIELD_SOURCES, tenant.sources_len);
  }
  return tenant;
}

static void on_log(void *user_data, nsw_log_level level, const char *line) {
  nswgoLog((uintptr_t)user_data, level, (char *)line);
}

static void on_log_release(void *user_data) { nswgoLogRelease((uintptr_t)user_data); }

static nsw_outcome on_event(void *user_data, const nsw_object *event) {
  nswgo_tenant tenant = nswgo_read_tenant(event);
  tenant.kind = nswgo_number(event, NSW_FIELD_KIND);
  tenant.delivery = nswgo_number(event, NSW_FIELD_DELIVERY);
  tenant.attempt = nswgo_number(event, NSW_FIELD_ATTEMPT);
  tenant.generation = nswgo_number(event, NSW_FIELD_GENERATION);
  nswgoEvent((uintptr_t)user_data, (nsw_object *)event, &tenant);
  return NSW_OUTCOME_PENDING;
}

static void on_release(void *user_data) { nswgoRelease((uintptr_t)user_data); }

nsw_status nswgo_open(nsw_options options, uintptr_t logger, uint64_t *manager, nsw_error *err) {
  options.size = sizeof options;
  options.log = on_log;
  options.log_release = on_log_release;
  options.log_user_data = (void *)logger;
  return nsw_open(&options, manager, err);
}

nsw_status nswgo_subscribe(uint64_t manager, nsw_subscribe_options options, uintptr_t subscriber,
                           uint64_t *subscription, nsw_error *err) {
  options.size = sizeof options;
  options.callback = on_event;
  options.release = on_release;
  options.user_data = (void *)subscriber;
  return nsw_subscribe(manager, &options, subscription, err);
}

static uint32_t on_billing(void *user_data, const char *batch_json) {
  return nswgoBilling((uintptr_t)user_data, (char *)batch_json);
}

static void on_billing_release(void *user_data) { nswgoBillingRelease((uintptr_t)user_data); }

nsw_status nswgo_set_billing_callback(uint64_t manager, uintptr_t callback, nsw_error *err) {
  return nsw_set_billing_callback(manager, on_billing, (void *)callback, on_billing_release, err);
}
