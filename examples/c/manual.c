// The C code that the manual shows, so that it is compiled.
#include <nswatch.h>
#include <stdio.h>

void print_tenants(uint64_t manager) {
  uint64_t result;
  const nsw_object *snapshot;
  const char *name;
  nsw_error error;
  if (nsw_snapshot(manager, &result, &error) == NSW_OK) {
    nsw_result_object(result, &snapshot, NULL);
    for (size_t i = 0; nsw_get_text_at(snapshot, NSW_FIELD_TENANTS, i, &name, NULL) == NSW_OK; i++) puts(name);
    nsw_result_free(result, NULL);
  }
}

void answer(uint32_t status, const char *body);
uint32_t call_function(const char *caller, uint64_t *bytes_in, uint64_t *bytes_out);

void route(uint64_t manager, const char *tenant, const char *function, const char *token, uint32_t is_public) {
  nsw_verdict verdict;
  nsw_error error;
  if (nsw_admit_call(manager, tenant, function, token, is_public, 10000, &verdict, &error) != NSW_OK) {
    answer(503, error.message);
  } else if (verdict.status != 0) {
    answer(verdict.status, verdict.text);
  } else {
    // verdict.text is the caller's name. Give the function that, and never the token.
    uint64_t bytes_in, bytes_out;
    uint32_t status = call_function(verdict.text, &bytes_in, &bytes_out);
    nsw_finish_call(verdict.call, status, bytes_in, bytes_out, NULL);
  }
}
