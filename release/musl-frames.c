// Lets the core catch its own panics, however its host was linked.
//
// An unwinder finds a program's frames through an index that Debian's musl-gcc never asks the
// linker for, and a panic would then abort the host. So the musl archives have an unwinder of their
// own, and this tells it of the core's frames when the first panic starts.
#include <pthread.h>
#include <stdint.h>

// The bounds of the core's .eh_frame, from musl-frames.ld.
extern const uint32_t core_frames[] __attribute__((visibility("hidden")));
extern const uint32_t core_frames_end[] __attribute__((visibility("hidden")));

void __register_frame(const void *frame);
int __real__Unwind_RaiseException(void *exception);

static void register_frames(void) {
  // A record has its length, and then 0 if it only holds what others share.
  for (const uint32_t *record = core_frames; record < core_frames_end; record += 1 + record[0] / 4) {
    if (record[0] != 0 && record[1] != 0) __register_frame(record);
  }
}

int __wrap__Unwind_RaiseException(void *exception) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_frames);
  return __real__Unwind_RaiseException(exception);
}
