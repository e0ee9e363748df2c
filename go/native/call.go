package native

// #include "bridge.h"
import "C"

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"
	"unsafe"

	"nswatch"
)

// Version returns the version of the linked core.
func Version() string {
	var version *C.char
	C.nsw_version(&version, nil)
	return C.GoString(version)
}

// coreError has the core's message, and is one of nswatch's kinds of failure.
type coreError struct {
	kind    error
	message string
}

func (e *coreError) Error() string { return e.message }
func (e *coreError) Unwrap() error { return e.kind }

var errorKinds = map[C.nsw_status]error{
	C.NSW_ERR_INVALID_ARGUMENT: nswatch.ErrInvalidArgument,
	C.NSW_ERR_CLOSED:           nswatch.ErrClosed,
	C.NSW_ERR_CONFIG:           nswatch.ErrConfig,
	C.NSW_ERR_NOT_FOUND:        nswatch.ErrNotFound,
	C.NSW_ERR_CONFLICT:         nswatch.ErrConflict,
	C.NSW_ERR_LIMIT:            nswatch.ErrLimit,
	C.NSW_ERR_TIMEOUT:          context.DeadlineExceeded,
	C.NSW_ERR_CLUSTER:          nswatch.ErrCluster,
	C.NSW_ERR_REFUSED:          nswatch.ErrRefused,
	C.NSW_ERR_PANIC:            nswatch.ErrPanic,
}

// A message buffer escapes to the heap, and a kilobyte a call adds up.
var messages = sync.Pool{New: func() any { return new(C.nsw_error) }}

// call runs one function of the C ABI, and turns its status into an error.
func call(function func(*C.nsw_error) C.nsw_status) error {
	message := messages.Get().(*C.nsw_error)
	defer messages.Put(message)
	if status := function(message); status != C.NSW_OK {
		return &coreError{errorKinds[status], C.GoString(&message.message[0])}
	}
	return nil
}

// arguments holds the C copies of one call's inputs, and the first that C cannot carry.
type arguments struct {
	allocated []unsafe.Pointer
	err       error
}

// call runs function unless an argument was refused, then frees the arguments.
func (a *arguments) call(function func(*C.nsw_error) C.nsw_status) error {
	defer func() {
		for _, pointer := range a.allocated {
			C.free(pointer)
		}
	}()
	if a.err != nil {
		return a.err
	}
	return call(function)
}

func (a *arguments) refuse(format string, values ...any) {
	if a.err == nil {
		a.err = fmt.Errorf("%w: %s", nswatch.ErrInvalidArgument, fmt.Sprintf(format, values...))
	}
}

func (a *arguments) keep(pointer unsafe.Pointer) unsafe.Pointer {
	a.allocated = append(a.allocated, pointer)
	return pointer
}

func (a *arguments) text(field, text string) *C.char {
	// C would stop at the NUL, and act on another name than the caller's.
	if strings.ContainsRune(text, 0) {
		a.refuse("%s holds a NUL byte: remove it", field)
	}
	return (*C.char)(a.keep(unsafe.Pointer(C.CString(text))))
}

// optionalText passes "" as null.
func (a *arguments) optionalText(field, text string) *C.char {
	if text == "" {
		return nil
	}
	return a.text(field, text)
}

func (a *arguments) texts(field string, texts []string) (**C.char, C.size_t) {
	if len(texts) == 0 {
		return nil, 0
	}
	array := (**C.char)(a.keep(C.malloc(C.size_t(len(texts)) * C.size_t(unsafe.Sizeof((*C.char)(nil))))))
	for i, text := range texts {
		// As an integer, so that the collector never sees what malloc left there.
		*(*uintptr)(unsafe.Pointer(&unsafe.Slice(array, len(texts))[i])) = uintptr(unsafe.Pointer(a.text(field, text)))
	}
	return array, C.size_t(len(texts))
}

func (a *arguments) bytes(data []byte) (*C.uint8_t, C.size_t) {
	if len(data) == 0 {
		return nil, 0
	}
	return (*C.uint8_t)(a.keep(C.CBytes(data))), C.size_t(len(data))
}

func (a *arguments) count(field string, count int64) C.uint32_t {
	if count < 0 {
		a.refuse("%s must not be negative", field)
	}
	return C.uint32_t(min(count, math.MaxUint32))
}

// milliseconds rounds up, since zero would mean the default.
func (a *arguments) milliseconds(field string, duration time.Duration) C.uint32_t {
	if duration < 0 {
		return a.count(field, -1)
	}
	return a.count(field, duration.Milliseconds()+int64(min(duration%time.Millisecond, 1)))
}

func flag(set bool) C.uint32_t {
	if set {
		return 1
	}
	return 0
}
