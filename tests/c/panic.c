// A panic in the core is an error code, however the program was linked.
#include <nswatch.h>
#include <stdio.h>

int main(void) {
  nsw_options options = {.size = sizeof options, .cluster = NSW_CLUSTER_INJECTED};
  uint64_t manager;
  nsw_error error;
  if (nsw_open(&options, &manager, &error) != NSW_OK) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  return nsw_inject(manager, "{\"type\": \"PANIC\"}", &error) != NSW_ERR_PANIC;
}
