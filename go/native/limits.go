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

func (m *manager) TenantLimits(name string) (limits nswatch.TenantLimits, err error) {
	var args arguments
	text := args.text("the name", name)
	err = withResult(&args, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
		return C.nsw_tenant_limits(m.handle, text, result, err)
	}, func(o object) {
		limits = nswatch.TenantLimits{
			ParkAfter:        time.Duration(o.number(C.NSW_FIELD_PARK_TIME)),
			ConcurrentBuilds: int(o.number(C.NSW_FIELD_CONCURRENT_BUILDS)),
			Storage:          int64(o.number(C.NSW_FIELD_STORAGE_BYTES)),
		}
	})
	return limits, err
}
