package native

// #include "bridge.h"
import "C"

import (
	"context"
	"log/slog"
	"runtime/cgo"
)

type logger struct {
	to   *slog.Logger
	life *lifetime
}

var logLevels = []struct {
	code  C.nsw_log_level
	level slog.Level
}{
	{C.NSW_LOG_DEBUG, slog.LevelDebug},
	{C.NSW_LOG_INFO, slog.LevelInfo},
	{C.NSW_LOG_WARN, slog.LevelWarn},
	{C.NSW_LOG_ERROR, slog.LevelError},
}

func (l *logger) least() C.nsw_log_level {
	for _, pair := range logLevels {
		if l.to.Enabled(context.Background(), pair.level) {
			return pair.code
		}
	}
	return C.NSW_LOG_ERROR
}

func (l *logger) log(code C.nsw_log_level, message string, attributes ...any) {
	// A panic must not unwind into the core, and there is nowhere left to report it.
	defer func() { _ = recover() }()
	level := slog.LevelDebug
	for _, pair := range logLevels {
		if pair.code <= code {
			level = pair.level
		}
	}
	l.to.Log(context.Background(), level, message, attributes...)
}

//export nswgoLog
func nswgoLog(self C.uintptr_t, level C.nsw_log_level, line *C.char) {
	cgo.Handle(self).Value().(*logger).log(level, C.GoString(line))
}

//export nswgoLogRelease
func nswgoLogRelease(self C.uintptr_t) {
	cgo.Handle(self).Value().(*logger).life.leave()
	cgo.Handle(self).Delete()
}
