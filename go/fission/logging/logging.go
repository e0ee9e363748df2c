// Package logging turns Fission's loggers into the *slog.Logger of
// nswatch.Options: zap up to Fission v1.22, and logr from v1.23. It uses no cgo.
package logging

import (
	"context"
	"log/slog"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Named takes the logger of any release of Fission, and otherwise logs to slog's default.
// Its caller need import neither zap nor logr, which would change Fission's go.mod.
func Named(logger any, name string) *slog.Logger {
	switch logger := logger.(type) {
	case *zap.Logger:
		return FromZap(logger.Named(name))
	case logr.Logger:
		return FromLogr(logger.WithName(name))
	}
	return slog.Default()
}

// FromLogr logs to logger. Debug records have verbosity 4; logr has no warnings,
// so those are Info.
func FromLogr(logger logr.Logger) *slog.Logger {
	return slog.New(logr.ToSlogHandler(logger))
}

// FromZap logs to logger, with its name, fields, level and sampling. A nil one discards.
func FromZap(logger *zap.Logger) *slog.Logger {
	if logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(zapHandler{core: logger.Core(), name: logger.Name()})
}

// zapHandler exists because zap's own, zapslog, is in a module that Fission
// does not have. It writes to the core, so no entry claims this file as its caller.
type zapHandler struct {
	core zapcore.Core
	name string
	// prefix holds the open groups, each followed by a dot.
	prefix string
}

func (h zapHandler) Enabled(_ context.Context, level slog.Level) bool {
	return h.core.Enabled(zapLevel(level))
}

func (h zapHandler) Handle(_ context.Context, record slog.Record) error {
	entry := zapcore.Entry{Level: zapLevel(record.Level), Time: record.Time, LoggerName: h.name, Message: record.Message}
	checked := h.core.Check(entry, nil)
	if checked == nil {
		return nil
	}
	fields := make([]zap.Field, 0, record.NumAttrs())
	record.Attrs(func(attr slog.Attr) bool {
		fields = appendFields(fields, h.prefix, attr)
		return true
	})
	checked.Write(fields...)
	return nil
}

func (h zapHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.core = h.core.With(appendFields(nil, h.prefix, attrs...))
	return h
}

func (h zapHandler) WithGroup(name string) slog.Handler {
	h.prefix = inGroup(h.prefix, name)
	return h
}

func appendFields(fields []zap.Field, prefix string, attrs ...slog.Attr) []zap.Field {
	for _, attr := range attrs {
		switch value := attr.Value.Resolve(); {
		case value.Kind() == slog.KindGroup:
			fields = appendFields(fields, inGroup(prefix, attr.Key), value.Group()...)
		case attr.Key != "" || value.Any() != nil:
			fields = append(fields, zap.Any(prefix+attr.Key, value.Any()))
		}
	}
	return fields
}

func inGroup(prefix, group string) string {
	if group == "" {
		return prefix
	}
	return prefix + group + "."
}

// zapLevel stops at Error: zap's higher levels end the process.
func zapLevel(level slog.Level) zapcore.Level {
	switch {
	case level >= slog.LevelError:
		return zapcore.ErrorLevel
	case level >= slog.LevelWarn:
		return zapcore.WarnLevel
	case level >= slog.LevelInfo:
		return zapcore.InfoLevel
	}
	return zapcore.DebugLevel
}
