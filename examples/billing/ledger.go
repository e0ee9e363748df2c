package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"nswatch"
)

var errNoEvent = errors.New("not a CloudEvent with an id")

// total is what one tenant has used on one plan.
type total struct {
	Calls      uint64  `json:"calls"`
	DurationMs float64 `json:"durationMs"`
	BytesIn    uint64  `json:"bytesIn"`
	BytesOut   uint64  `json:"bytesOut"`
}

// ledger is an append-only file with one event on each line. A line counts only
// once it has its newline. Every id is also in memory, where a database would have an index.
type ledger struct {
	mu   sync.Mutex
	file *os.File
	// size is where the last whole line ends.
	size int64
	ids  map[string]bool
	// used has the key NAME/UID/PLAN. A namespace that is made again is another customer, with another UID.
	used map[string]total
}

func openLedger(path string) (*ledger, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	l := &ledger{file: file, ids: map[string]bool{}, used: map[string]total{}}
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
		event, unparsed := parse(line)
		if err != nil || unparsed != nil {
			return fmt.Errorf("line %d is not an event: repair it, or name another file", number)
		}
		l.count(event)
		l.size += int64(len(line))
	}
	// A torn line was never confirmed, so its event comes again. A whole one may
	// not have reached the disk, nor may a new file's name.
	dir, err := os.Open(filepath.Dir(l.file.Name()))
	if err != nil {
		return err
	}
	return errors.Join(l.file.Truncate(l.size), l.file.Sync(), dir.Sync(), dir.Close())
}

// isTorn reports whether a crash can have left this tail: the start of an
// event, or the zeros of a block that was never written.
func isTorn(tail []byte) bool {
	tail = bytes.Trim(tail, "\x00")
	return len(tail) == 0 || tail[0] == '{'
}

func parse(text []byte) (event nswatch.BillingEvent, err error) {
	if json.Unmarshal(text, &event) != nil || event.ID == "" {
		return event, fmt.Errorf("%w: %.100q", errNoEvent, text)
	}
	return event, nil
}

func (l *ledger) count(event nswatch.BillingEvent) {
	l.ids[event.ID] = true
	if event.Type == nswatch.BillingUsage {
		d := event.Data
		key := d.Tenant + "/" + d.UID + "/" + d.Plan
		t := l.used[key]
		l.used[key] = total{t.Calls + d.Calls, t.DurationMs + d.DurationMs, t.BytesIn + d.BytesIn, t.BytesOut + d.BytesOut}
	}
}

// append returns nil once the batch's new events are on disk. It keeps them as
// they came, with the fields and types that a later release may add.
func (l *ledger) append(batch []json.RawMessage) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lines bytes.Buffer
	fresh := map[string]nswatch.BillingEvent{}
	for _, text := range batch {
		event, err := parse(text)
		if err != nil {
			return err
		}
		if _, repeated := fresh[event.ID]; repeated || l.ids[event.ID] {
			continue
		}
		fresh[event.ID] = event
		if err := json.NewEncoder(&lines).Encode(text); err != nil {
			return err
		}
	}
	// Drop whatever a failed append has left, as on a full disk.
	if err := l.file.Truncate(l.size); err != nil {
		return err
	}
	if _, err := l.file.Write(lines.Bytes()); err != nil {
		return err
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	l.size += int64(lines.Len())
	for _, event := range fresh {
		l.count(event)
	}
	return nil
}

func (l *ledger) totals() map[string]total {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.used)
}
