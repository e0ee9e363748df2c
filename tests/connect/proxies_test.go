package connect_test

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
)

func TestProxies(t *testing.T) {
	const through = "proxy(:) " + withTheToken
	fromEnvironment := func(host, noProxy string) func(*setup) {
		return func(s *setup) {
			s.resolveToLoopback(serverName)
			_, port, _ := net.SplitHostPort(s.server.Listener.Addr().String())
			s.cluster["server"] = "https://" + net.JoinHostPort(host, port)
			s.env = []string{"HTTPS_PROXY=" + s.httpProxy(s.server, nil), "no_proxy=" + strings.ReplaceAll(noProxy, "PORT", port)}
		}
	}
	url := func(format string, proxy func(*setup) string) func(*setup) {
		return func(s *setup) { s.cluster["proxy-url"] = fmt.Sprintf(format, proxy(s)) }
	}
	plain := func(s *setup) string { return s.httpProxy(s.server, nil) }
	socks := func(asksForLogin bool) func(*setup) string {
		return func(s *setup) string { return s.socksProxy(s.server, asksForLogin) }
	}
	withTLS := func(signer *identity) func(*setup) string {
		return func(s *setup) string { return s.httpProxy(s.server, issue(signer).serving()) }
	}
	cases{
		"no NO_PROXY":                {through, fromEnvironment(serverName, "")},
		"loopback":                   {withTheToken, fromEnvironment("127.0.0.1", "")},
		"NO_PROXY is *":              {withTheToken, fromEnvironment(serverName, "*")},
		"NO_PROXY has the port":      {withTheToken, fromEnvironment(serverName, "other, API.corp.invalid:PORT")},
		"NO_PROXY has another port":  {through, fromEnvironment(serverName, serverName+":1")},
		"NO_PROXY has a wildcard":    {withTheToken, fromEnvironment(serverName, "*.corp.invalid")},
		"NO_PROXY has the domain":    {withTheToken, fromEnvironment(serverName, "corp.invalid,")},
		"NO_PROXY has subdomains":    {through, fromEnvironment(serverName, "."+serverName)},
		"NO_PROXY has a mere suffix": {through, fromEnvironment(serverName, "orp.invalid")},

		"a bare @ in the password":    {"proxy(me:p@ss) " + withTheToken, url("http://me:p@ss@%s", plain)},
		"an escaped password":         {"proxy(me:p:/@) " + withTheToken, url("http://me:p%%3A%%2F%%40@%s", plain)},
		"a user with no password":     {"proxy(me:) " + withTheToken, url("http://me@%s/", plain)},
		"an https proxy":              {through, url("https://%s", withTLS(authority))},
		"an https proxy, not trusted": {refused, url("https://%s", withTLS(nil))},
		"an ftp proxy":                {refused, url("ftp://%s", plain)},
		"SOCKS5":                      {"socks(:) " + withTheToken, url("socks5://%s", socks(false))},
		"SOCKS5 with a login":         {"socks(me:p@ss) " + withTheToken, url("socks5://me:p@ss@%s", socks(true))},
		"SOCKS5 that asks for none":   {"socks(:) " + withTheToken, url("socks5://me:pass@%s", socks(false))},
	}.run(t)
}

// resolveToLoopback gives the client an /etc/hosts of its own, so that it asks no name server.
func (s *setup) resolveToLoopback(name string) {
	hosts := filepath.Join(s.dir, s.write("hosts", []byte("127.0.0.1 "+name+"\n")))
	s.wrapper = []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hosts}
	if printed, err := s.command([]string{"true"}).CombinedOutput(); err != nil {
		s.Skipf("SKIPPED: this test needs a mount namespace: %v: %s", err, printed)
	}
}
