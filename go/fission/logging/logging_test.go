package logging_test

import (
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"nswatch/fission/logging"
)

func TestZapKeepsNameFieldsAndGroups(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	host := zap.New(core).Named("router").With(zap.String("pod", "p1"))

	logging.FromZap(host).With("tenant", "a").WithGroup("watch").Warn("lost",
		"error", errors.New("reset"), slog.Group("retry", "attempt", 2), slog.Group("", "inline", true), slog.Attr{})

	entry := logs.All()[0]
	if entry.LoggerName != "router" || entry.Message != "lost" || entry.Time.IsZero() {
		t.Errorf("entry = %+v", entry.Entry)
	}
	want := map[string]any{"pod": "p1", "tenant": "a", "watch.error": "reset", "watch.retry.attempt": int64(2), "watch.inline": true}
	if got := entry.ContextMap(); !reflect.DeepEqual(got, want) {
		t.Errorf("fields = %v, want %v", got, want)
	}
}

func TestZapLevelsAreFilteredAndNeverFatal(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	logger := logging.FromZap(zap.New(core))
	for _, level := range []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError, slog.LevelError + 100} {
		logger.Log(t.Context(), level, "m")
	}
	var got []zapcore.Level
	for _, entry := range logs.All() {
		got = append(got, entry.Level)
	}
	if want := []zapcore.Level{zap.InfoLevel, zap.WarnLevel, zap.ErrorLevel, zap.ErrorLevel}; !reflect.DeepEqual(got, want) {
		t.Errorf("levels = %v, want %v", got, want)
	}
}

func TestNilZapDiscards(t *testing.T) {
	if logging.FromZap(nil).Enabled(t.Context(), slog.LevelError) {
		t.Error("a nil logger is enabled")
	}
}

func TestLogrGetsAllButDebug(t *testing.T) {
	var lines []string
	logger := logging.FromLogr(funcr.New(func(_, args string) { lines = append(lines, args) }, funcr.Options{}))
	logger.Debug("hidden")
	logger.Warn("lost", "tenant", "a")
	logger.Error("failed")
	if len(lines) != 2 || !strings.Contains(lines[0], `"tenant"="a"`) || !strings.Contains(lines[1], "failed") {
		t.Errorf("lines = %q", lines)
	}
}
