package nswatch

import "context"

// The interfaces in this file are implemented by the managers of packages native and nswatchtest.

const (
	// CustomerAudience is that of the tokens by which a customer acts in its own tenant.
	CustomerAudience = "nswatch.fission.io/customer"
	// CustomerPath is where a router takes such requests: at CustomerPath + TENANT, and then /v1/archive
	// or a function's path under /fission-function/. A GET of the path itself gives a CustomerService.
	CustomerPath = "/_nswatch/"
)

// CustomerService is what a customer's command must know, and cannot read in the cluster.
type CustomerService struct {
	// Storage is the storage service's host, as a Package names it.
	Storage string `json:"storage"`
}

// CustomerAdmitter serves a router that takes customers' requests.
type CustomerAdmitter interface {
	// AdmitCustomer decides whether a token is that of the tenant's customer. There is no call to finish.
	AdmitCustomer(ctx context.Context, tenant, token string) (Verdict, error)
	// MayServeHost reports false if a call's Host header is granted to another tenant, as of the last JudgeRoutes.
	MayServeHost(namespace, host string) bool
}

// TokenRecognizer lets package calls take our token from headers that functions use too.
type TokenRecognizer interface {
	// IsOurToken reports whether a bearer token is meant for us. It admits nobody.
	IsOurToken(token string) bool
}
