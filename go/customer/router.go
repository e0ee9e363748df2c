package customer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch/calls"
)

// tokenSeconds is the least that the API server allows. Each request gets a new token.
const tokenSeconds = 600

var errNoRouter = errors.New("a customer reaches its archives through the router: set FISSION_ROUTER_URL to the router's address")

// router sends a customer's requests for archives and functions to the router's path for customers.
type router struct {
	*Command
	address *url.URL
	next    http.RoundTripper
	service func() (nswatch.CustomerService, error)
	// storage is set once the command has been told of that host.
	storage sync.Map
}

func newRouter(c *Command, address string, next http.RoundTripper) *router {
	r := &router{Command: c, next: next}
	if parsed, err := url.Parse(address); err == nil && parsed.Host != "" {
		r.address = parsed
	}
	r.service = sync.OnceValues(r.askService)
	return r
}

// StorageHost returns the storage service's name in the cluster. A customer's requests to it go through the router.
func (c *Command) StorageHost() (string, error) {
	if c.router == nil {
		return "", errNoRouter
	}
	service, err := c.router.service()
	c.router.storage.Store(service.Storage, nil)
	return service.Storage, err
}

func (r *router) base() string { return strings.TrimSuffix(r.address.Path, "/") }

func (r *router) askService() (service nswatch.CustomerService, _ error) {
	if r.address == nil {
		return service, errors.New("FISSION_ROUTER_URL is not a URL such as https://fn.example.com")
	}
	response, err := (&http.Client{Transport: r.next, Timeout: patience}).Get(r.address.JoinPath(nswatch.CustomerPath).String())
	if err != nil {
		return service, fmt.Errorf("ask the router at FISSION_ROUTER_URL: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if json.NewDecoder(io.LimitReader(response.Body, 1<<10)).Decode(&service) != nil || service.Storage == "" {
		return service, fmt.Errorf("the router at FISSION_ROUTER_URL answers %s at %s: it needs nswatch 0.3, and a gateway must pass that path on", response.Status, nswatch.CustomerPath)
	}
	return service, nil
}

func (r *router) RoundTrip(request *http.Request) (*http.Response, error) {
	_, isStorage := r.storage.Load(request.URL.Host)
	isFunction := r.address != nil && request.URL.Scheme == r.address.Scheme && request.URL.Host == r.address.Host &&
		strings.HasPrefix("/"+strings.TrimPrefix(request.URL.Path, "/"), r.base()+"/fission-function/")
	if !isStorage && (!isFunction || !r.IsCustomer()) {
		return r.next.RoundTrip(request)
	}
	token, err := r.newToken(request.Context())
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, fmt.Errorf("make a token in the namespace %s: %w", r.namespace, err)
	}
	path := "/" + strings.TrimPrefix(request.URL.Path, "/")
	if isFunction {
		path = strings.TrimPrefix(path, r.base())
	}
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = r.address.Scheme, r.address.Host, ""
	request.URL.Path, request.URL.RawPath = r.base()+nswatch.CustomerPath+r.namespace+path, ""
	request.Header.Set(calls.TokenHeader, token)
	if isStorage && request.ContentLength > 0 {
		// So that a refusal arrives before the upload, and not a broken connection during it.
		request.Header.Set("Expect", "100-continue")
	}
	response, err := r.next.RoundTrip(request)
	if err == nil && isStorage && response.StatusCode >= http.StatusBadRequest {
		// Fission shows only this of a refusal.
		cause, _ := io.ReadAll(io.LimitReader(response.Body, 500))
		response.Status += ": " + strings.TrimSpace(string(cause))
	}
	return response, err
}

// newToken is for the one account that a customer may make tokens for. It opens nothing but this path.
func (r *router) newToken(ctx context.Context) (string, error) {
	review, err := r.client.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx,
		&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: r.namespace}}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	var accounts []string
	for _, rule := range review.Status.ResourceRules {
		if slices.Contains(rule.Resources, "serviceaccounts/token") {
			accounts = append(accounts, rule.ResourceNames...)
		}
	}
	account := "fission-caller"
	if len(accounts) > 0 && !slices.Contains(accounts, account) {
		account = accounts[0]
	}
	seconds := int64(tokenSeconds)
	made, err := r.client.CoreV1().ServiceAccounts(r.namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: []string{nswatch.CustomerAudience}, ExpirationSeconds: &seconds}}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return made.Status.Token, nil
}
