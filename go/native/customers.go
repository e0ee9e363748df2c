package native

// #include "bridge.h"
import "C"

import (
	"context"

	"nswatch"
)

var _ interface {
	nswatch.CustomerAdmitter
	nswatch.TokenRecognizer
} = (*manager)(nil)

func (m *manager) AdmitCustomer(ctx context.Context, tenant, token string) (nswatch.Verdict, error) {
	var verdict C.nsw_verdict
	err := poll(ctx, func() error {
		var args arguments
		name, given := args.text("the tenant", tenant), args.optionalText("the token", token)
		return args.call(func(err *C.nsw_error) C.nsw_status { return C.nsw_admit_customer(m.handle, name, given, &verdict, err) })
	})
	return readVerdict(&verdict), err
}

// MayServeHost is false once the manager is closed.
func (m *manager) MayServeHost(namespace, host string) bool {
	var args arguments
	var may C.uint32_t
	name, given := args.text("the namespace", namespace), args.text("the host", host)
	err := args.call(func(err *C.nsw_error) C.nsw_status { return C.nsw_may_serve_host(m.handle, name, given, &may, err) })
	return err == nil && may != 0
}

// IsOurToken is true if it cannot tell, since a token of ours must not be passed on.
func (m *manager) IsOurToken(token string) bool {
	var args arguments
	var isOurs C.uint32_t
	given := args.text("the token", token)
	err := args.call(func(err *C.nsw_error) C.nsw_status { return C.nsw_is_our_token(m.handle, given, &isOurs, err) })
	return err != nil || isOurs != 0
}
