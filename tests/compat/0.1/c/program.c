// Frozen with release 0.1: never edit it. It uses every function, option and field of that
// release's header, and must build and pass against every later library.
#include <nswatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
  do { \
    if (!(condition)) { \
      fprintf(stderr, "program.c:%d: failed: %s\n", __LINE__, #condition); \
      exit(1); \
    } \
  } while (0)
#define OK(call) CHECK((call) == NSW_OK)
#define NAMESPACE(labels) "{\"metadata\":{\"name\":\"team\",\"uid\":\"u1\",\"labels\":{" labels "}}}"
#define TENANT NAMESPACE("\"tenant\":\"yes\",\"plan\":\"gold\"")

static uint64_t manager;
static char heard[256];
static int releases, log_releases, warnings;

static uint64_t number(const nsw_object *object, nsw_field field) {
  uint64_t value;
  OK(nsw_get_number(object, field, &value, NULL));
  return value;
}

static size_t length(const nsw_object *object, nsw_field field) {
  size_t value;
  OK(nsw_get_length(object, field, &value, NULL));
  return value;
}

static int is(const nsw_object *object, nsw_field field, const char *want) {
  const char *value;
  OK(nsw_get_text(object, field, &value, NULL));
  return strcmp(value, want) == 0;
}

static int is_at(const nsw_object *object, nsw_field field, size_t index, const char *want) {
  const char *value;
  OK(nsw_get_text_at(object, field, index, &value, NULL));
  return strcmp(value, want) == 0;
}

static const nsw_object *child(const nsw_object *object, nsw_field field, size_t index) {
  const nsw_object *value;
  OK(nsw_get_object_at(object, field, index, &value, NULL));
  return value;
}

static const nsw_object *open_result(uint64_t result) {
  const nsw_object *object;
  OK(nsw_result_object(result, &object, NULL));
  return object;
}

static nsw_outcome first(void *user_data, const nsw_object *event) {
  CHECK(user_data == &releases && number(event, NSW_FIELD_ATTEMPT) == 1);
  if (!is(event, NSW_FIELD_NAME, "manual")) return NSW_OUTCOME_DONE;
  uint32_t wanted;
  CHECK(nsw_is_wanted(manager, number(event, NSW_FIELD_DELIVERY), &wanted, NULL) == NSW_OK && wanted == 1);
  OK(nsw_complete(manager, number(event, NSW_FIELD_DELIVERY), NSW_OUTCOME_FINAL, "no", NULL));
  return NSW_OUTCOME_PENDING;
}

static nsw_outcome second(void *user_data, const nsw_object *event) {
  if (!is(event, NSW_FIELD_NAME, "team")) return NSW_OUTCOME_DONE;
  uint64_t kind = number(event, NSW_FIELD_KIND);
  const nsw_object *label = child(event, NSW_FIELD_LABELS, 0);
  CHECK(user_data == &releases && is(event, NSW_FIELD_UID, "u1") && is_at(event, NSW_FIELD_SOURCES, 0, "watcher"));
  CHECK(is(label, NSW_FIELD_NAME, "plan") && is(label, NSW_FIELD_VALUE, "gold"));
  CHECK(number(event, NSW_FIELD_TIME) > 0 && number(event, NSW_FIELD_GENERATION) > 0);
  CHECK(is(event, NSW_FIELD_REASON, kind >= NSW_EVENT_REMOVED ? "unlabelled" : ""));
  sprintf(heard + strlen(heard), "%d", (int)kind);
  return NSW_OUTCOME_DONE;
}

static void release(void *user_data) { ++*(int *)user_data; }

static void on_log(void *user_data, nsw_log_level level, const char *line) {
  warnings += user_data == &log_releases && level == NSW_LOG_ERROR && strstr(line, "manual") != NULL;
}

static void settle(nsw_status status) {
  OK(status);
  OK(nsw_wait(manager, NSW_WAIT_SETTLED, NULL, NSW_FOREVER, NULL));
}

static void check_cluster_options(void) {
  static const char data[] =
      "{contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'http://127.0.0.1:0'}}]}";
  uint64_t other;
  nsw_error error;
  nsw_options options = {.size = sizeof options, .kubeconfig_path = "/nonexistent", .ignore_env = 1};
  CHECK(nsw_open(&options, &other, &error) == NSW_ERR_CONFIG && strstr(error.message, "/nonexistent"));
  options.kubeconfig_path = NULL;
  options.kubeconfig_data = (const uint8_t *)data, options.kubeconfig_data_len = sizeof data - 1;
  options.context = "c", options.component = "frozen", options.stale_after_ms = 5000, options.max_tenants = 10;
  options.provision = 1, options.fission_namespace = "fission";
  options.profile =
      "{\"version\":1,\"fissionNamespace\":\"fission\",\"bindings\":[{\"role\":\"router\",\"serviceAccount\":\"r\"}]}";
  OK(nsw_open(&options, &other, NULL));
  CHECK(nsw_ensure_namespace_sa(other, "team", 1, NULL) == NSW_ERR_TIMEOUT);
  CHECK(nsw_wait(other, NSW_WAIT_HEALTHY, NULL, 0, NULL) == NSW_ERR_TIMEOUT);
  OK(nsw_close(other, NULL));
  OK(nsw_join(other, NSW_FOREVER, NULL));
}

static void check_reading(void) {
  uint64_t result;
  OK(nsw_snapshot(manager, &result, NULL));
  CHECK(length(open_result(result), NSW_FIELD_TENANTS) == 4 && is_at(open_result(result), NSW_FIELD_TENANTS, 3, "team"));
  OK(nsw_result_free(result, NULL));

  OK(nsw_records(manager, "manual", &result, NULL));
  const nsw_object *record = child(open_result(result), NSW_FIELD_RECORDS, 0);
  const nsw_object *state = child(record, NSW_FIELD_SUBSCRIBERS, 0);
  CHECK(is(record, NSW_FIELD_PHASE, "failed") && is(state, NSW_FIELD_PHASE, "gave-up") && is(state, NSW_FIELD_ERROR, "no"));
  CHECK(is(state, NSW_FIELD_SUBSCRIBER, "first") && number(state, NSW_FIELD_FAILURES) == 1);
  OK(nsw_result_free(result, NULL));

  OK(nsw_get_status(manager, &result, NULL));
  const nsw_object *status = open_result(result), *counters = child(status, NSW_FIELD_SUBSCRIBERS, 0);
  CHECK(number(status, NSW_FIELD_SYNCED) && number(status, NSW_FIELD_HEALTHY) && is(status, NSW_FIELD_ERROR, ""));
  CHECK(number(status, NSW_FIELD_STALENESS) > 0 && number(status, NSW_FIELD_RELISTS) == 0);
  CHECK(is(child(status, NSW_FIELD_PROBLEMS, 0), NSW_FIELD_TENANT, "manual"));
  uint64_t active = 0;
  for (size_t i = 0; i < length(status, NSW_FIELD_PHASES); i++) {
    const nsw_object *phase = child(status, NSW_FIELD_PHASES, i);
    if (is(phase, NSW_FIELD_PHASE, "active")) active = number(phase, NSW_FIELD_COUNT);
  }
  CHECK(active == 3 && number(counters, NSW_FIELD_DELIVERED) == 3 && number(counters, NSW_FIELD_LATENCY_SUM) > 0);
  CHECK(number(counters, NSW_FIELD_QUEUED) + number(counters, NSW_FIELD_RUNNING) + number(counters, NSW_FIELD_STUCK) == 0);
  CHECK(number(child(counters, NSW_FIELD_LATENCY, 0), NSW_FIELD_BOUND) > 0);
  OK(nsw_result_free(result, NULL));
}

int main(void) {
  const char *version, *labels[] = {"plan"}, *statics[] = {"static"}, *more[] = {"boot"}, *after[] = {"first"};
  uint64_t one, two, result;
  uint32_t answer;
  OK(nsw_version(&version, NULL));
  check_cluster_options();

  nsw_options options = {
      .size = sizeof options, .cluster = NSW_CLUSTER_INJECTED, .removal = NSW_REMOVAL_DISPATCH_REMOVE,
      .selector = "tenant=yes", .keep_labels = labels, .keep_labels_len = 1, .ignore_env = 1, .wait_for_role = "router",
      .static_namespaces = statics, .static_namespaces_len = 1,
      .log = on_log, .log_user_data = &log_releases, .log_release = release, .log_level = NSW_LOG_WARN};
  OK(nsw_open(&options, &manager, NULL));
  nsw_subscribe_options subscriber = {
      .size = sizeof subscriber, .name = "first", .callback = first, .user_data = &releases, .release = release,
      .event_mask = NSW_EVENT_ADDED, .concurrency = 2, .stuck_after_ms = 600000, .retry_min_ms = 1, .retry_max_ms = 2};
  OK(nsw_subscribe(manager, &subscriber, &one, NULL));
  subscriber.name = "second", subscriber.callback = second, subscriber.event_mask = 0;
  subscriber.after = after, subscriber.after_len = 1;
  OK(nsw_subscribe(manager, &subscriber, &two, NULL));

  settle(nsw_inject(manager, "{\"type\":\"LIST\",\"items\":[" TENANT "]}", NULL));
  OK(nsw_wait(manager, NSW_WAIT_SYNCED, NULL, 0, NULL));
  CHECK(nsw_is_tenant(manager, "team", &answer, NULL) == NSW_OK && answer == 0);
  settle(nsw_inject(manager, "{\"type\":\"GRANTED\",\"object\":" TENANT "}", NULL));
  settle(nsw_bootstrap(manager, more, 1, NULL));
  settle(nsw_add(manager, "manual", &answer, NULL));
  CHECK(answer == 1);
  check_reading();

  OK(nsw_changes(manager, 0, 0, &result, NULL));
  uint64_t generation = number(open_result(result), NSW_FIELD_GENERATION);
  CHECK(number(open_result(result), NSW_FIELD_WHOLE) == 1);
  OK(nsw_result_free(result, NULL));
  settle(nsw_resync(manager, "team", NULL));
  settle(nsw_inject(manager, "{\"type\":\"MODIFIED\",\"object\":" NAMESPACE("") "}", NULL));
  OK(nsw_changes(manager, generation, NSW_FOREVER, &result, NULL));
  CHECK(is_at(open_result(result), NSW_FIELD_LEFT, 0, "team"));
  OK(nsw_result_free(result, NULL));
  settle(nsw_remove(manager, "manual", NULL));
  CHECK(nsw_remove(manager, "static", NULL) == NSW_ERR_CONFLICT);

  OK(nsw_unsubscribe(two, NULL));
  OK(nsw_join(two, NSW_FOREVER, NULL));
  OK(nsw_close(manager, NULL));
  OK(nsw_join(manager, NSW_FOREVER, NULL));
  CHECK(strcmp(heard, "1248") == 0 && releases == 2 && log_releases == 1 && warnings == 1);
  return 0;
}
