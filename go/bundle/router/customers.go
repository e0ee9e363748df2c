package router

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"path"
	"strings"

	"nswatch"
	"nswatch/calls"
)

const functionsPath, archivesPath = "/fission-function/", "/v1/archive"

// customerKey has the tenant whose customer has proved that it makes this call.
type customerKey struct{}

// CallFunctionsBy takes the handler of /fission-function/ that asks for no signature, where that is not the public one.
func (r *Router) CallFunctionsBy(handler http.Handler) { r.functions.Store(&handler) }

// withCustomers adds to the public routes what a customer's command needs.
func (r *Router) withCustomers(public http.Handler) http.Handler {
	storage := r.storageProxy()
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		rest, isOurs := strings.CutPrefix(request.URL.Path, nswatch.CustomerPath)
		if !isOurs {
			public.ServeHTTP(w, request)
			return
		}
		if rest == "" {
			// It fails only if the caller has gone.
			_ = json.NewEncoder(w).Encode(nswatch.CustomerService{Storage: r.config.Storage})
			return
		}
		tenant, rest, _ := strings.Cut(rest, "/")
		rest = "/" + rest
		if rest != archivesPath && !strings.HasPrefix(path.Clean(rest), functionsPath) {
			http.NotFound(w, request)
			return
		}
		if verdict, err := r.Manager.AdmitCustomer(request.Context(), tenant, request.Header.Get(calls.TokenHeader)); calls.Answer(w, verdict, err) {
			return
		}
		request = request.Clone(context.WithValue(request.Context(), customerKey{}, tenant))
		request.URL.Path, request.URL.RawPath = rest, strings.TrimPrefix(request.URL.RawPath, nswatch.CustomerPath+tenant)
		switch functions := r.functions.Load(); {
		case rest == archivesPath:
			storage.ServeHTTP(w, request)
		case functions != nil:
			(*functions).ServeHTTP(w, request)
		default:
			public.ServeHTTP(w, request)
		}
	})
}

// storageProxy streams. The storage service reviews the token again, since every pod can reach it.
func (r *Router) storageProxy() http.Handler {
	direct := http.DefaultTransport.(*http.Transport).Clone()
	direct.Proxy = nil
	return &httputil.ReverseProxy{
		Transport: direct,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.Host = "http", r.config.Storage, ""
			p.Out.URL.Path, p.Out.URL.RawPath = "/customers/"+p.In.Context().Value(customerKey{}).(string)+archivesPath, ""
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			r.Logger.Warn("cannot pass a customer's request to the storage service", "error", err)
			http.Error(w, "the storage service did not answer: try again, or ask the operator of this service", http.StatusBadGateway)
		},
	}
}
