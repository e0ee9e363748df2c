#!/usr/bin/env python3
"""Prints tenants as they come and go, until interrupted, through ctypes alone.

It finds the cluster as kubectl does, and libnswatch.so.0 as the loader does.
The numbers and layouts below are those of nswatch.h.
"""

import ctypes
import signal
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p

REMOVAL_DISPATCH_REMOVE = 1
EVENT_NAMES = {1: "added", 4: "removed"}
FIELD_NAME, FIELD_KIND = 1, 9
OUTCOME_DONE, OUTCOME_RETRY = 0, 1
WAIT_SYNCED = 1

EventFn = ctypes.CFUNCTYPE(c_uint32, c_void_p, c_void_p)


class Options(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("cluster", c_uint32),
        ("removal", c_uint32),
        ("kubeconfig_path", c_char_p),
        ("kubeconfig_data", c_void_p),
        ("kubeconfig_data_len", c_size_t),
        ("context", c_char_p),
        ("selector", c_char_p),
        ("keep_labels", c_void_p),
        ("keep_labels_len", c_size_t),
        ("static_namespaces", c_void_p),
        ("static_namespaces_len", c_size_t),
        ("ignore_env", c_uint32),
        ("provision", c_uint32),
        ("wait_for_role", c_char_p),
        ("fission_namespace", c_char_p),
        ("profile", c_char_p),
        ("component", c_char_p),
        ("stale_after_ms", c_uint32),
        ("max_tenants", c_uint32),
        ("log", c_void_p),
        ("log_user_data", c_void_p),
        ("log_release", c_void_p),
        ("log_level", c_uint32),
        ("reserved", c_uint32),
    ]


class SubscribeOptions(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("callback", EventFn),
        ("user_data", c_void_p),
        ("release", c_void_p),
        ("after", c_void_p),
        ("after_len", c_size_t),
        ("event_mask", c_uint32),
        ("concurrency", c_uint32),
        ("stuck_after_ms", c_uint32),
        ("retry_min_ms", c_uint32),
        ("retry_max_ms", c_uint32),
        ("reserved", c_uint32),
    ]


library = ctypes.CDLL("libnswatch.so.0")


def call(function: str, *arguments: object) -> None:
    error = ctypes.create_string_buffer(1024)
    if library[function](*arguments, error) != 0:
        raise RuntimeError(error.value.decode())


def on_event(_user_data: int | None, event: int) -> int:
    """Runs on a thread of the library's. An exception cannot cross into it."""
    kind, name = c_uint64(), c_char_p()
    try:
        call("nsw_get_number", c_void_p(event), FIELD_KIND, byref(kind))
        call("nsw_get_text", c_void_p(event), FIELD_NAME, byref(name))
        print(EVENT_NAMES[kind.value], (name.value or b"").decode(), flush=True)
    except (RuntimeError, OSError):
        return OUTCOME_RETRY
    return OUTCOME_DONE


def main() -> None:
    # Before nsw_open, so that its threads inherit the mask and sigwait gets the signal.
    stop = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)

    manager, subscription = c_uint64(), c_uint64()
    options = Options(size=ctypes.sizeof(Options), removal=REMOVAL_DISPATCH_REMOVE, ignore_env=1)
    # This keeps the callback alive, so it must outlive nsw_join.
    subscriber = SubscribeOptions(
        size=ctypes.sizeof(SubscribeOptions),
        name=b"printer",
        callback=EventFn(on_event),
        event_mask=sum(EVENT_NAMES),
    )
    call("nsw_open", byref(options), byref(manager))
    try:
        call("nsw_subscribe", manager, byref(subscriber), byref(subscription))
        call("nsw_wait", manager, WAIT_SYNCED, None, 30_000)
        signal.sigwait(stop)
    finally:
        call("nsw_close", manager)
        call("nsw_join", manager, 5_000)


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        sys.exit(f"watch: {error}")
