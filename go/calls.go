package nswatch

import (
	"context"
	"time"
)

// The interfaces in this file are implemented by the managers of packages native and nswatchtest.

// Call is a call of a function that asks to be admitted.
type Call struct {
	Tenant, Function string
	// Token is the caller's ServiceAccount token, if it sent one.
	Token string
	// Public says that the call came by a route that needs no token.
	Public bool
	// Source is the peer's IP address, for a call to /fission-function/ that has no signature.
	Source string
}

// Verdict is the answer to a Call.
type Verdict struct {
	// Status is 0 if the call is admitted, and otherwise the HTTP status to refuse it with.
	Status int
	// Reason is the body of a refusal.
	Reason string
	// RetryAfter is set, in whole seconds, if a later try may be admitted.
	RetryAfter time.Duration
	// Caller is the user name of an admitted caller that was authenticated.
	Caller string
	// ID is 0 if nothing is counted. Any other must be given to FinishCall, once.
	ID uint64
}

// CallResult is how an admitted call ended.
type CallResult struct {
	// Status is the HTTP status of the answer.
	Status int
	// BytesIn and BytesOut are the lengths of the request's body and the answer's.
	BytesIn, BytesOut uint64
	// Refused says that the host refused the call after all, so that it is not billed.
	Refused bool
}

// CallAdmitter authenticates, limits and counts calls. Package calls puts it behind net/http.
type CallAdmitter interface {
	// AdmitCall waits only while a token is reviewed or a Source looked for, for at most
	// ten seconds. An error means that it cannot tell, so the call must be refused.
	AdmitCall(ctx context.Context, call Call) (Verdict, error)
	// FinishCall frees an admitted call's place among the concurrent ones, and counts it.
	FinishCall(id uint64, result CallResult) error
}

// TriggerCall says how a trigger role must make one call to the router.
type TriggerCall struct {
	// Token proves who the role is. It is empty if the router needs none.
	Token            string
	FollowsRedirects bool
}

// TriggerCallPreparer serves the roles that call functions on a trigger's behalf.
type TriggerCallPreparer interface {
	// PrepareTriggerCall takes the path as it goes on the wire. It returns an
	// ErrRefused for one that could lead to another function.
	PrepareTriggerCall(ctx context.Context, path string) (TriggerCall, error)
}

// ObjectChecker judges Fission's objects by the chart's betweenTenants.
type ObjectChecker interface {
	// CheckObject takes a kind, such as "HTTPTrigger", and an object with its name,
	// namespace and spec. It returns the rules that the object breaks, and whether
	// the object must therefore not be served.
	CheckObject(kind string, objectJSON []byte) (violations []string, refused bool, err error)
}

// FeatureAnnouncer lets a role say what it enforces, so that `nswatch doctor` can report one that does not.
type FeatureAnnouncer interface {
	AnnounceFeature(name string) error
}

// The names for AnnounceFeature.
const (
	// FeatureCalls: the router admits, limits and counts calls.
	FeatureCalls = "calls"
	// FeatureTriggers: a trigger role proves who it is, and follows no redirect.
	FeatureTriggers = "triggers"
	// FeatureRules: the role serves no object that CheckObject refuses.
	FeatureRules = "rules"
	// FeatureSuspension: the role stops serving a suspended tenant.
	FeatureSuspension = "suspension"
	// FeatureParking: the role deletes an idle tenant's pods, and makes them again when they are needed.
	FeatureParking = "parking"
	// FeatureStorage: the storage service holds a tenant to its plan's storage.
	FeatureStorage = "storage"
	// FeatureIsolation: the role keeps one tenant's objects, routes and archives from harming another.
	FeatureIsolation = "isolation"
	// FeatureBilling: the role bills what it runs, through the cluster's backlog, and a router shares its limits.
	FeatureBilling = "billing"
	// FeatureCustomers: the router and the storage service take customers' requests, keep granted hosts, and report each tenant.
	FeatureCustomers = "customers"
	// FeatureArchives: the storage service keeps tenants' archives apart.
	FeatureArchives = "archives"
	// FeatureKeys: the role signs its requests to a tenant's pods with that tenant's key.
	FeatureKeys = "keys"
)
