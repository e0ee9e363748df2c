package native

// #include "bridge.h"
import "C"

import (
	"time"

	"nswatch"
)

func (m *manager) TimeLimits() (limits nswatch.TimeLimits, err error) {
	err = withResult(&arguments{}, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
		return C.nsw_time_limits(m.handle, result, err)
	}, func(o object) {
		limits = nswatch.TimeLimits{
			Build:        time.Duration(o.number(C.NSW_FIELD_BUILD_TIME)),
			Stop:         time.Duration(o.number(C.NSW_FIELD_STOP_TIME)),
			KeepArchives: time.Duration(o.number(C.NSW_FIELD_KEEP_TIME)),
		}
	})
	return limits, err
}
