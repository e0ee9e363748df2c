package native

// #include "bridge.h"
import "C"

import (
	"encoding/json"
	"fmt"

	"nswatch"
)

func (m *manager) JudgeRoutes(news nswatch.RouteNews) (answer nswatch.RouteAnswer, _ error) {
	encoded, err := json.Marshal(news)
	if err != nil {
		return answer, fmt.Errorf("%w: %v", nswatch.ErrInvalidArgument, err)
	}
	var args arguments
	text := args.text("the news", string(encoded))
	err = withResult(&args, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
		return C.nsw_judge_routes(m.handle, text, result, err)
	}, func(o object) { encoded = []byte(o.text(C.NSW_FIELD_VALUE)) })
	if err == nil {
		err = json.Unmarshal(encoded, &answer)
	}
	return answer, err
}
