package nswatch

import "errors"

// Kinds of failure, for errors.Is. The error's text names the cause and the fix.
var (
	ErrInvalidArgument = errors.New("invalid argument")
	ErrConfig          = errors.New("unusable cluster configuration")
	ErrClosed          = errors.New("the manager is closed")
	ErrNotFound        = errors.New("not found")
	// ErrConflict: a subscriber's name is taken, or another source holds the tenant.
	ErrConflict = errors.New("conflict")
	// ErrLimit: a stated limit was reached.
	ErrLimit = errors.New("limit reached")
	// ErrCluster: the API server failed or refused; a retry may help.
	ErrCluster = errors.New("the API server failed or refused")
	// ErrRefused: the namespace cannot be provisioned; a retry will not help.
	ErrRefused = errors.New("the namespace cannot be provisioned")
	// ErrDelivery: a subscriber failed, or is stuck, on the tenant.
	ErrDelivery = errors.New("a subscriber has not confirmed")
	// ErrPanic: the core has stopped after an internal error.
	ErrPanic = errors.New("the core panicked")
)

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks a handler's error as not worth a retry. Final(nil) is nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

// IsFinal reports whether err was marked by Final, or is an ErrRefused.
func IsFinal(err error) bool {
	return errors.As(err, new(finalError)) || errors.Is(err, ErrRefused)
}
