package calls

import (
	"cmp"
	"net"
	"net/http"
	"strconv"
	"time"

	"nswatch"
)

// PublicAnnotation, set to "true" on an HTTPTrigger, lets anyone call by that route.
const PublicAnnotation = "nswatch.fission.io/public"

// IsPublic reports whether an HTTPTrigger with these annotations needs no token.
func IsPublic(annotations map[string]string) bool { return annotations[PublicAnnotation] == "true" }

// Target is the function that a route leads to.
type Target struct {
	Tenant, Function string
	Public           bool
	// Direct says that the route is one under /fission-function/, and asks for no signature.
	Direct bool
}

// Handler passes the calls that are admitted to next, and counts them. It
// answers the others itself, with 503 if it cannot tell. Put it where the function
// is known and no cold start has begun. It is cheap enough to make for each call.
//
// It removes TokenHeader from the request that it is given, so that no handler
// around it can log the token afterwards. Only it can set CallerHeader. If the admitter
// is a TokenRecognizer, it also takes our token as a bearer token, or from a WebSocket's protocols.
func Handler(admitter nswatch.CallAdmitter, target Target, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := nswatch.Call{Tenant: target.Tenant, Function: target.Function, Public: target.Public, Token: r.Header.Get(TokenHeader)}
		if recognizer, canTell := admitter.(nswatch.TokenRecognizer); canTell {
			call.Token = cmp.Or(call.Token, takeToken(r.Header, recognizer))
		}
		if target.Direct {
			host, _, _ := net.SplitHostPort(r.RemoteAddr)
			call.Source = cmp.Or(host, "unknown")
		}
		removeOurs(r.Header)
		removeOurs(r.Trailer)

		verdict, err := admitter.AdmitCall(r.Context(), call)
		if Answer(w, verdict, err) {
			return
		}
		if verdict.Caller != "" {
			r.Header.Set(CallerHeader, verdict.Caller)
		}
		if verdict.ID == 0 && len(r.Trailer) == 0 {
			next.ServeHTTP(w, r)
			return
		}

		m := &meter{ResponseWriter: w, caller: r.Context()}
		unanswered := http.StatusInternalServerError
		if verdict.ID != 0 {
			// Deferred, since a proxy ends a broken answer with a panic. It fails only on a closed manager.
			defer func() { _ = admitter.FinishCall(verdict.ID, m.result(unanswered)) }()
		}
		next.ServeHTTP(m, m.request(r))
		unanswered = http.StatusOK
	})
}

// Answer writes the refusal that an admitter has given, or 503 if it has failed, and reports whether it did.
func Answer(w http.ResponseWriter, verdict nswatch.Verdict, err error) bool {
	if err != nil {
		// The error may name the cluster's insides, and the core has logged its cause.
		verdict = nswatch.Verdict{
			Status:     http.StatusServiceUnavailable,
			Reason:     "the router cannot tell whether this call is allowed: try again",
			RetryAfter: time.Second,
		}
	}
	if verdict.Status != 0 {
		refuse(w, verdict)
	}
	return verdict.Status != 0
}

func refuse(w http.ResponseWriter, verdict nswatch.Verdict) {
	w.Header().Set(RefusedHeader, "true")
	if verdict.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(verdict.RetryAfter/time.Second)))
	}
	if verdict.Status == http.StatusUnauthorized {
		w.Header()["Www-Authenticate"] = []string{TokenHeader, "Bearer"}
	}
	http.Error(w, verdict.Reason, verdict.Status)
}
