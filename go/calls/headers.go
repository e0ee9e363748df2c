package calls

import (
	"net/http"
	"slices"
	"strings"
)

const (
	// TokenHeader carries a caller's ServiceAccount token to the router, and no further.
	TokenHeader = "X-Fission-Tenant-Token"
	// CallerHeader tells a function the user name of an authenticated caller.
	CallerHeader = "X-Fission-Tenant-Caller"
	// RefusedHeader marks an answer as the router's refusal: the function has not run.
	RefusedHeader = "X-Fission-Tenant-Refused"
)

// removeOurs leaves nothing that a function could take for one of our headers,
// and nothing that makes a proxy drop the one that we then set.
func removeOurs(header http.Header) {
	for name := range header {
		if isOurs(name) {
			delete(header, name)
		}
	}
	for i, value := range header["Connection"] {
		header["Connection"][i] = strings.Join(slices.DeleteFunc(strings.Split(value, ","), isOurs), ",")
	}
}

func isOurs(name string) bool {
	name = strings.TrimSpace(name)
	return readsAs(name, TokenHeader) || readsAs(name, CallerHeader)
}

// readsAs compares as CGI, WSGI and PHP do, to which "_" and "." are "-".
func readsAs(name, header string) bool {
	return len(name) == len(header) && strings.EqualFold(header, strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, name))
}
