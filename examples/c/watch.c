// Prints tenants as they come and go, until interrupted. It finds the cluster as kubectl does.
//
//   cc watch.c $(pkg-config --cflags --libs nswatch) -o watch
#define _POSIX_C_SOURCE 200809L

#include <nswatch.h>
#include <signal.h>
#include <stdio.h>

static nsw_outcome on_event(void *user_data, const nsw_object *event) {
  FILE *out = user_data;
  uint64_t kind;
  const char *name;
  if (nsw_get_number(event, NSW_FIELD_KIND, &kind, NULL) || nsw_get_text(event, NSW_FIELD_NAME, &name, NULL)) {
    return NSW_OUTCOME_FINAL;
  }
  fprintf(out, "%s %s\n", kind == NSW_EVENT_ADDED ? "added" : "removed", name);
  return fflush(out) == 0 ? NSW_OUTCOME_DONE : NSW_OUTCOME_RETRY;
}

static void on_log(void *user_data, nsw_log_level level, const char *line) {
  fprintf(user_data, "%s: %s\n", level >= NSW_LOG_WARN ? "warning" : "info", line);
}

int main(void) {
  // Before nsw_open, so that its threads inherit the mask and sigwait gets the signal.
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGINT);
  sigaddset(&stop, SIGTERM);
  sigprocmask(SIG_BLOCK, &stop, NULL);

  nsw_options options = {
      .size = sizeof options,
      .removal = NSW_REMOVAL_DISPATCH_REMOVE,
      .ignore_env = 1,
      .log = on_log,
      .log_user_data = stderr,
  };
  nsw_subscribe_options subscriber = {
      .size = sizeof subscriber,
      .name = "printer",
      .callback = on_event,
      .user_data = stdout,
      .event_mask = NSW_EVENT_ADDED | NSW_EVENT_REMOVED,
  };
  uint64_t manager, subscription;
  nsw_error error;
  int signal_number;
  if (nsw_open(&options, &manager, &error) || nsw_subscribe(manager, &subscriber, &subscription, &error)) {
    fprintf(stderr, "watch: %s\n", error.message);
    return 1;
  }
  sigwait(&stop, &signal_number);
  return nsw_close(manager, NULL) || nsw_join(manager, 5000, NULL);
}
