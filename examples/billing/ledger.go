package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"nswatch"
)

const (
	opened = "open"
	closed = "close"
)

// entry is one line of the ledger. It counts only once it has its newline.
type entry struct {
	Time   time.Time             `json:"time"`
	Event  string                `json:"event"`
	Name   string                `json:"name"`
	UID    string                `json:"uid"`
	Reason nswatch.RemovalReason `json:"reason,omitempty"`
}

// ledger is an append-only file, in which each UID's entries alternate between open and close.
type ledger struct {
	file *os.File
	// size is where the last whole entry ends.
	size int64
	// open maps the name of each open account to its UID.
	open map[string]string
}

func openLedger(path string) (*ledger, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	l := &ledger{file: file, open: map[string]string{}}
	if err := l.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("ledger %q: %w", path, err), file.Close())
	}
	return l, nil
}

func (l *ledger) load() error {
	if err := syscall.Flock(int(l.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("cannot lock it; stop any other process that writes it: %w", err)
	}
	lines := bufio.NewReader(l.file)
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		if err == io.EOF && isTorn(line) {
			break
		} else if err != nil && err != io.EOF {
			return err
		}
		var e entry
		if err != nil || json.Unmarshal(line, &e) != nil || !l.accepts(e) {
			return fmt.Errorf("line %d is not an entry that can follow those before it: repair it, or name another file", number)
		}
		l.apply(e, len(line))
	}
	// A torn entry was never confirmed, so its change will be found again. A whole
	// one may not have reached the disk, nor may a new file's name.
	dir, err := os.Open(filepath.Dir(l.file.Name()))
	if err != nil {
		return err
	}
	return errors.Join(l.file.Truncate(l.size), l.file.Sync(), dir.Sync(), dir.Close())
}

// isTorn reports whether a crash can have left this tail: the start of an
// entry, or the zeros of a block that was never written.
func isTorn(tail []byte) bool {
	const start = `{"time":"`
	tail = bytes.Trim(tail, "\x00")
	return strings.HasPrefix(start, string(tail[:min(len(tail), len(start))]))
}

func (l *ledger) accepts(e entry) bool {
	held := l.open[e.Name]
	return e.UID != "" && (e.Event == opened && held == "" || e.Event == closed && held == e.UID)
}

func (l *ledger) apply(e entry, length int) {
	l.size += int64(length)
	if e.Event == opened {
		l.open[e.Name] = e.UID
	} else {
		delete(l.open, e.Name)
	}
}

// append returns nil once the entry is on disk. After an error, call it again.
func (l *ledger) append(e entry) error {
	e.Time = e.Time.UTC()
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	// Drop whatever a failed append has left, as on a full disk.
	if err := l.file.Truncate(l.size); err != nil {
		return err
	}
	length, err := l.file.Write(append(line, '\n'))
	if err != nil {
		return err
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	l.apply(e, length)
	return nil
}
