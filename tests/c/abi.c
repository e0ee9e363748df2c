// Misuse of the C ABI is an error code, and its promises about threads and lifetimes hold.
#define _POSIX_C_SOURCE 200809L

#include <dirent.h>
#include <nswatch.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_MS 120000
#define CHECK(condition) check(condition, #condition, __LINE__)
#define GIVES(status, call) CHECK((call) == (status))
#define OK(call) GIVES(NSW_OK, call)

static void check(int holds, const char *text, int line) {
  if (!holds) {
    fprintf(stderr, "abi.c:%d: failed: %s\n", line, text);
    exit(1);
  }
}

typedef struct probe probe;
struct probe {
  uint64_t manager, subscription, delivery;
  int calls, releases;
  nsw_outcome (*act)(probe *);
  sem_t entered, proceed;
};

static nsw_outcome on_event(void *user_data, const nsw_object *event) {
  probe *self = user_data;
  CHECK(self->releases == 0 && self->subscription != 0);
  OK(nsw_get_number(event, NSW_FIELD_DELIVERY, &self->delivery, NULL));
  self->calls++;
  return self->act ? self->act(self) : NSW_OUTCOME_DONE;
}

static void on_release(void *user_data) { ((probe *)user_data)->releases++; }

static void on_log(void *user_data, nsw_log_level level, const char *line) {
  CHECK(((probe *)user_data)->releases == 0 && level >= NSW_LOG_INFO && line != NULL);
}

static nsw_options injected(void) {
  return (nsw_options){.size = sizeof(nsw_options), .cluster = NSW_CLUSTER_INJECTED, .ignore_env = 1};
}

static nsw_subscribe_options subscriber(probe *self) {
  return (nsw_subscribe_options){
      .size = sizeof(nsw_subscribe_options), .name = "probe", .callback = on_event, .user_data = self, .release = on_release};
}

static void start(probe *self, nsw_outcome (*act)(probe *)) {
  nsw_options options = injected();
  nsw_subscribe_options subscribing = subscriber(self);
  *self = (probe){.act = act};
  CHECK(sem_init(&self->entered, 0, 0) == 0 && sem_init(&self->proceed, 0, 0) == 0);
  OK(nsw_open(&options, &self->manager, NULL));
  OK(nsw_subscribe(self->manager, &subscribing, &self->subscription, NULL));
}

static void finish(probe *self) {
  OK(nsw_close(self->manager, NULL));
  OK(nsw_join(self->manager, PATIENCE_MS, NULL));
  CHECK(self->releases == 1);
}

static void bad_handles_are_errors(void) {
  probe self;
  uint64_t result, untouched = 7;
  start(&self, NULL);
  OK(nsw_snapshot(self.manager, &result, NULL));
  uint64_t invented[] = {0, 1, UINT64_MAX, self.manager + 1, self.subscription, result};
  for (size_t i = 0; i < sizeof invented / sizeof *invented; i++) {
    GIVES(NSW_ERR_INVALID_HANDLE, nsw_snapshot(invented[i], &untouched, NULL));
    GIVES(NSW_ERR_INVALID_HANDLE, nsw_close(invented[i], NULL));
  }
  GIVES(NSW_ERR_INVALID_HANDLE, nsw_unsubscribe(self.manager, NULL));
  GIVES(NSW_ERR_INVALID_HANDLE, nsw_join(result, 0, NULL));
  GIVES(NSW_ERR_TIMEOUT, nsw_join(self.manager, 0, NULL));
  finish(&self);

  nsw_error error;
  GIVES(NSW_ERR_CLOSED, nsw_close(self.manager, &error));
  CHECK(strcmp(error.message, "the manager is closed") == 0);
  GIVES(NSW_ERR_CLOSED, nsw_get_status(self.manager, &untouched, NULL));
  GIVES(NSW_ERR_CLOSED, nsw_unsubscribe(self.subscription, NULL));
  OK(nsw_join(self.subscription, 0, NULL));
  CHECK(untouched == 7);

  const nsw_object *object;
  size_t length;
  OK(nsw_result_object(result, &object, NULL));
  OK(nsw_get_length(object, NSW_FIELD_TENANTS, &length, NULL));
  OK(nsw_result_free(result, NULL));
  GIVES(NSW_ERR_CLOSED, nsw_result_free(result, NULL));
  GIVES(NSW_ERR_CLOSED, nsw_result_object(result, &object, NULL));
}

static void bad_arguments_are_errors(void) {
  probe self;
  uint64_t handle, number;
  const nsw_object *object;
  const char *text, *names[] = {"a", NULL};
  start(&self, NULL);
  uint64_t m = self.manager;
  nsw_status statuses[] = {
      nsw_version(NULL, NULL),
      nsw_open(NULL, NULL, NULL),
      nsw_add(m, NULL, NULL, NULL),
      nsw_add(m, "\xff", NULL, NULL),
      nsw_add(m, "../a", NULL, NULL),
      nsw_bootstrap(m, NULL, 1, NULL),
      nsw_bootstrap(m, names, 2, NULL),
      nsw_bootstrap(m, names, SIZE_MAX, NULL),
      nsw_is_tenant(m, "a", NULL, NULL),
      nsw_snapshot(m, NULL, NULL),
      nsw_wait(m, 99, NULL, 0, NULL),
      nsw_wait(m, NSW_WAIT_SYNCED, "a", 0, NULL),
      nsw_inject(m, "{", NULL),
      nsw_subscribe(m, NULL, &handle, NULL),
      nsw_complete(m, 1, NSW_OUTCOME_PENDING, NULL, NULL),
      nsw_get_number(NULL, NSW_FIELD_KIND, &number, NULL),
  };
  for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++) {
    GIVES(NSW_ERR_INVALID_ARGUMENT, statuses[i]);
  }
  OK(nsw_snapshot(m, &handle, NULL));
  OK(nsw_result_object(handle, &object, NULL));
  GIVES(NSW_ERR_NOT_FOUND, nsw_get_number(object, 9999, &number, NULL));
  GIVES(NSW_ERR_NOT_FOUND, nsw_get_text_at(object, NSW_FIELD_TENANTS, 0, &text, NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_get_text(object, NSW_FIELD_TENANTS, &text, NULL));
  OK(nsw_result_free(handle, NULL));
  finish(&self);
}

static void a_role_must_be_one_that_follows_tenants(void) {
  uint64_t manager, result;
  nsw_error error;
  nsw_options options = injected();
  const char *refused[] = {"fetcher", "routr"};
  for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
    options.role = refused[i];
    GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_open(&options, &manager, &error));
    CHECK(strncmp(error.message, "role: ", 6) == 0 && strstr(error.message, refused[i]));
  }
  options.role = options.wait_for_role = "storagesvc";
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_open(&options, &manager, NULL));
  options.wait_for_role = NULL;
  options.removal = NSW_REMOVAL_CHART;
  OK(nsw_open(&options, &manager, NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_former_tenants(manager, 0, NULL, NULL));
  OK(nsw_former_tenants(manager, 0, &result, NULL));
  OK(nsw_result_free(result, NULL));
  OK(nsw_close(manager, NULL));
  GIVES(NSW_ERR_CLOSED, nsw_former_tenants(manager, 0, &result, NULL));
  OK(nsw_join(manager, PATIENCE_MS, NULL));
}

static void options_of_a_later_release_work_unless_they_are_set(void) {
  struct {
    nsw_options known;
    uint64_t later;
  } options = {injected(), 1};
  uint64_t manager;
  options.known.size = 0;
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_open(&options.known, &manager, NULL));
  options.known.size = sizeof options;
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_open(&options.known, &manager, NULL));
  options.later = 0;
  OK(nsw_open(&options.known, &manager, NULL));
  OK(nsw_close(manager, NULL));
}

static void a_failed_call_leaves_user_data_to_its_caller(void) {
  probe self, refused = {0};
  uint64_t handle;
  start(&self, NULL);
  nsw_subscribe_options duplicate = subscriber(&refused);
  GIVES(NSW_ERR_CONFLICT, nsw_subscribe(self.manager, &duplicate, &handle, NULL));
  duplicate.event_mask = 1u << 20;
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_subscribe(self.manager, &duplicate, &handle, NULL));

  // This one fails late, once its log thread has started.
  const char *names[] = {"Invalid"};
  nsw_options options = injected();
  options.static_namespaces = names, options.static_namespaces_len = 1;
  options.log = on_log, options.log_user_data = &refused, options.log_release = on_release;
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_open(&options, &handle, NULL));
  finish(&self);
  CHECK(refused.releases == 0);
}

static nsw_outcome block(probe *self) {
  CHECK(sem_post(&self->entered) == 0 && sem_wait(&self->proceed) == 0);
  return NSW_OUTCOME_DONE;
}

static void closing_during_a_callback_does_not_wait_and_nothing_follows(void) {
  probe self;
  const char *names[] = {"a", "b", "c"};
  start(&self, block);
  OK(nsw_bootstrap(self.manager, names, 3, NULL));
  CHECK(sem_wait(&self.entered) == 0);
  OK(nsw_close(self.manager, NULL));
  GIVES(NSW_ERR_TIMEOUT, nsw_join(self.subscription, 0, NULL));
  CHECK(self.releases == 0 && sem_post(&self.proceed) == 0);
  OK(nsw_join(self.subscription, PATIENCE_MS, NULL));
  CHECK(self.calls == 1 && self.releases == 1);
}

static nsw_outcome hand_off(probe *self) {
  CHECK(sem_post(&self->entered) == 0);
  return NSW_OUTCOME_PENDING;
}

static void an_answer_may_come_later_and_a_late_one_is_harmless(void) {
  probe self;
  start(&self, hand_off);
  OK(nsw_add(self.manager, "a", NULL, NULL));
  CHECK(sem_wait(&self.entered) == 0);
  uint64_t first = self.delivery;
  GIVES(NSW_ERR_TIMEOUT, nsw_wait(self.manager, NSW_WAIT_SETTLED, "a", 0, NULL));
  OK(nsw_complete(self.manager, first, NSW_OUTCOME_RETRY, "not UTF-8: \xff", NULL));
  GIVES(NSW_ERR_LATE, nsw_complete(self.manager, first, NSW_OUTCOME_DONE, NULL, NULL));
  CHECK(sem_wait(&self.entered) == 0 && self.delivery != first);
  OK(nsw_unsubscribe(self.subscription, NULL));
  GIVES(NSW_ERR_LATE, nsw_complete(self.manager, self.delivery, NSW_OUTCOME_DONE, NULL, NULL));
  finish(&self);
}

static nsw_outcome call_everything(probe *self) {
  static probe inner = {.subscription = 1};
  uint64_t handle;
  sigset_t blocked;
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGPIPE));
  nsw_subscribe_options options = subscriber(&inner);
  options.name = "inner";
  OK(nsw_subscribe(self->manager, &options, &handle, NULL));
  OK(nsw_add(self->manager, "b", NULL, NULL));
  OK(nsw_snapshot(self->manager, &handle, NULL));
  OK(nsw_result_free(handle, NULL));
  GIVES(NSW_ERR_WOULD_DEADLOCK, nsw_wait(self->manager, NSW_WAIT_SETTLED, NULL, NSW_FOREVER, NULL));
  OK(nsw_unsubscribe(self->subscription, NULL));
  GIVES(NSW_ERR_WOULD_DEADLOCK, nsw_join(self->subscription, NSW_FOREVER, NULL));
  OK(nsw_close(self->manager, NULL));
  GIVES(NSW_ERR_WOULD_DEADLOCK, nsw_join(self->manager, NSW_FOREVER, NULL));
  return NSW_OUTCOME_DONE;
}

static void a_callback_may_call_anything(void) {
  probe self;
  start(&self, call_everything);
  OK(nsw_add(self.manager, "a", NULL, NULL));
  OK(nsw_join(self.manager, PATIENCE_MS, NULL));
  CHECK(self.calls == 1 && self.releases == 1);
}

static uint32_t store(void *user_data, const char *batch) {
  probe *self = user_data;
  CHECK(self->releases == 0);
  // The first batch is refused, and must come again.
  if (self->calls++ == 0) return 1;
  self->delivery += strstr(batch, "\"bytesIn\":3,\"bytesOut\":4,\"calls\":1") != NULL;
  return 0;
}

static void calls_are_limited_counted_and_billed(void) {
  probe billing = {0}, second = {0};
  nsw_options options = injected();
  nsw_verdict running, refused;
  const nsw_object *usage;
  uint64_t manager, result, delivered;
  OK(nsw_open(&options, &manager, NULL));
  OK(nsw_inject(manager, "{\"type\":\"SETTINGS\",\"settings\":{\"plans\":{\"one\":{\"concurrentCalls\":1}}}}", NULL));
  OK(nsw_inject(manager,
                "{\"type\":\"ADDED\",\"object\":{\"metadata\":{\"name\":\"a\",\"uid\":\"1\","
                "\"labels\":{\"fission.io/managed\":\"true\",\"nswatch.fission.io/plan\":\"one\"}}}}",
                NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_set_billing_callback(manager, NULL, &second, on_release, NULL));
  OK(nsw_set_billing_callback(manager, store, &billing, on_release, NULL));
  GIVES(NSW_ERR_CONFLICT, nsw_set_billing_callback(manager, store, &second, on_release, NULL));

  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_admit_call(manager, "a", NULL, NULL, 0, 0, &running, NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_admit_call(manager, "a", "f", NULL, 0, 0, NULL, NULL));
  OK(nsw_admit_call(manager, "a", "f", "\xff", 0, 0, &running, NULL));
  OK(nsw_admit_call(manager, "a", "f", NULL, 0, 0, &refused, NULL));
  CHECK(running.status == 0 && running.call != 0 && running.text[0] == 0);
  CHECK(refused.status == 429 && refused.call == 0 && refused.retry_after_seconds == 1 && strstr(refused.text, "concurrent"));
  OK(nsw_finish_call(running.call, 200, 3, 4, NULL));
  GIVES(NSW_ERR_CLOSED, nsw_finish_call(running.call, 200, 3, 4, NULL));
  GIVES(NSW_ERR_INVALID_HANDLE, nsw_finish_call(manager, 200, 3, 4, NULL));

  OK(nsw_flush_billing(manager, PATIENCE_MS, NULL));
  OK(nsw_get_usage(manager, &result, NULL));
  OK(nsw_result_object(result, &usage, NULL));
  OK(nsw_get_number(usage, NSW_FIELD_DELIVERED, &delivered, NULL));
  OK(nsw_result_free(result, NULL));
  // The tenant's join, and its one record.
  CHECK(delivered == 2 && billing.delivery == 1);

  OK(nsw_admit_call(manager, "a", "f", NULL, 0, 0, &running, NULL));
  CHECK(running.status == 0);
  OK(nsw_close(manager, NULL));
  OK(nsw_join(manager, PATIENCE_MS, NULL));
  GIVES(NSW_ERR_CLOSED, nsw_finish_call(running.call, 200, 0, 0, NULL));
  CHECK(billing.releases == 1 && second.releases == 0);
}

static void limits_resources_and_customers_refuse_bad_arguments(void) {
  nsw_options options = injected();
  nsw_verdict verdict;
  const nsw_object *limits;
  uint64_t manager, result, bytes;
  uint32_t answer;
  OK(nsw_open(&options, &manager, NULL));
  OK(nsw_inject(manager, "{\"type\":\"SETTINGS\",\"settings\":{\"version\":2,\"customer\":{\"serviceAccount\":\"c\"},"
                         "\"plans\":{\"one\":{\"storage\":\"1Ki\"}}}}", NULL));
  OK(nsw_inject(manager,
                "{\"type\":\"ADDED\",\"object\":{\"metadata\":{\"name\":\"a\",\"uid\":\"1\","
                "\"labels\":{\"fission.io/managed\":\"true\",\"nswatch.fission.io/plan\":\"one\"}}}}",
                NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_tenant_limits(manager, NULL, &result, NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_is_billing(manager, NULL, NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_count_build(manager, NULL, "e", 1, NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_count_storage(manager, NULL, "", 1, NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_admit_customer(manager, "a", "t", NULL, NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_is_our_token(manager, "t", NULL, NULL));
  GIVES(NSW_ERR_INVALID_ARGUMENT, nsw_may_serve_host(manager, NULL, "h", &answer, NULL));
  GIVES(NSW_ERR_INVALID_HANDLE, nsw_refuse_call(manager, 429, NULL));

  OK(nsw_tenant_limits(manager, "a", &result, NULL));
  OK(nsw_result_object(result, &limits, NULL));
  OK(nsw_get_number(limits, NSW_FIELD_STORAGE_BYTES, &bytes, NULL));
  OK(nsw_result_free(result, NULL));
  CHECK(bytes == 1024);
  // A caller chooses these bytes, so they are no error.
  OK(nsw_is_our_token(manager, "\xff", &answer, NULL));
  CHECK(answer == 0);
  OK(nsw_may_serve_host(manager, "a", "\xff", &answer, NULL));
  CHECK(answer == 1);
  OK(nsw_admit_customer(manager, "a", NULL, &verdict, NULL));
  CHECK(verdict.status == 401);
  OK(nsw_close(manager, NULL));
  OK(nsw_join(manager, PATIENCE_MS, NULL));
}

static int entries(const char *path) {
  int count = 0;
  DIR *directory = opendir(path);
  CHECK(directory != NULL);
  while (readdir(directory)) count++;
  closedir(directory);
  return count;
}

// Half of them try a cluster, on a loopback port that no server can have.
static void a_thousand_managers_leak_no_thread_or_descriptor(int threads, int descriptors) {
  static const char kubeconfig[] =
      "{current-context: c, contexts: [{name: c, context: {cluster: c}}],"
      " clusters: [{name: c, cluster: {server: 'http://127.0.0.1:0'}}]}";
  for (int i = 0; i < 1000; i++) {
    probe self = {0}, logs = {0};
    nsw_options options = injected();
    nsw_subscribe_options subscribing = subscriber(&self);
    if (i % 2) {
      options.cluster = NSW_CLUSTER_DEFAULT;
      options.kubeconfig_data = (const uint8_t *)kubeconfig, options.kubeconfig_data_len = strlen(kubeconfig);
    }
    options.log = on_log, options.log_user_data = &logs, options.log_release = on_release;
    OK(nsw_open(&options, &self.manager, NULL));
    OK(nsw_subscribe(self.manager, &subscribing, &self.subscription, NULL));
    OK(nsw_add(self.manager, "a", NULL, NULL));
    finish(&self);
    CHECK(logs.releases == 1);
  }
  // A thread is gone a moment after its last callback. The alarm ends this if one stays.
  while (entries("/proc/self/task") > threads || entries("/proc/self/fd") > descriptors) sched_yield();
}

int main(void) {
  int threads = entries("/proc/self/task"), descriptors = entries("/proc/self/fd");
  alarm(5 * PATIENCE_MS / 1000);
  bad_handles_are_errors();
  bad_arguments_are_errors();
  a_role_must_be_one_that_follows_tenants();
  options_of_a_later_release_work_unless_they_are_set();
  a_failed_call_leaves_user_data_to_its_caller();
  closing_during_a_callback_does_not_wait_and_nothing_follows();
  an_answer_may_come_later_and_a_late_one_is_harmless();
  a_callback_may_call_anything();
  calls_are_limited_counted_and_billed();
  limits_resources_and_customers_refuse_bad_arguments();
  a_thousand_managers_leak_no_thread_or_descriptor(threads, descriptors);
  return 0;
}
