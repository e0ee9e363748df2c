package calls

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"nswatch"
)

const (
	protocolsHeader = "Sec-Websocket-Protocol"
	// tokenProtocol is how Kubernetes takes a token from a browser, which can set no header on a WebSocket.
	tokenProtocol = "base64url.bearer.authorization.k8s.io."
)

// takeToken removes from the headers that others use too each token that is ours, and returns the first.
func takeToken(header http.Header, recognizer nswatch.TokenRecognizer) (first string) {
	isOurs := func(token string) bool {
		if !recognizer.IsOurToken(token) {
			return false
		}
		first = cmp.Or(first, token)
		return true
	}
	remove(header, "Authorization", func(value string) bool {
		scheme, token, _ := strings.Cut(value, " ")
		return strings.EqualFold(scheme, "Bearer") && isOurs(strings.TrimSpace(token))
	})
	for i, list := range header[protocolsHeader] {
		others := slices.DeleteFunc(strings.Split(list, ","), func(protocol string) bool {
			encoded, isToken := strings.CutPrefix(strings.TrimSpace(protocol), tokenProtocol)
			token, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
			return isToken && err == nil && isOurs(string(token))
		})
		header[protocolsHeader][i] = strings.TrimSpace(strings.Join(others, ","))
	}
	remove(header, protocolsHeader, func(list string) bool { return list == "" })
	return first
}

func remove(header http.Header, name string, goes func(value string) bool) {
	if kept := slices.DeleteFunc(header[name], goes); len(kept) > 0 {
		header[name] = kept
	} else {
		delete(header, name)
	}
}
