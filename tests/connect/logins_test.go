package connect_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"nswatch"
	"nswatch-tests/internal/testutil"
	"nswatch/native"
)

const (
	execVersion = "client.authentication.k8s.io/v1"
	// printToken is a line of shell that issues the token in $token.
	printToken = `printf '{"apiVersion": "` + execVersion + `", "kind": "ExecCredential", "status": {"token": "%s"}}' "$token"`
)

func plugin(mode, script string) func(*setup) {
	return func(s *setup) {
		s.user = fields{"exec": fields{
			"apiVersion": execVersion, "interactiveMode": mode, "command": "sh", "args": []string{"-c", script},
			"env": []fields{{"name": "EMPTY", "value": nil}},
		}}
	}
}

func TestLogins(t *testing.T) {
	user := func(user fields) func(*setup) { return func(s *setup) { s.user = user } }
	unused := func(list string, entry fields) func(*setup) { return func(s *setup) { s.more[list] = []any{entry} } }
	prints := func(status string) func(*setup) {
		return plugin("Never", "cat <<'END'\napiVersion: "+execVersion+"\nkind: ExecCredential\nspec: null\nstatus: "+status+"\nEND")
	}
	client := issue(authority)
	quoted := func(text []byte) []byte { return testutil.OrPanic(json.Marshal(string(text))) }
	overHTTP := func(arrange func(*setup)) func(*setup) {
		return func(s *setup) {
			arrange(s)
			s.cluster = fields{"server": s.apiServer(nil).URL}
		}
	}
	cases{
		"a password":    {"Basic bWU6cHc=", user(fields{"username": "me", "password": "pw"})},
		"impersonation": {withTheToken + " as her", user(fields{"token": "t", "as": "her"})},
		"null fields":   {withTheToken, user(fields{"token": "t", "exec": nil, "as-groups": nil, "client-key": ""})},
		"a token file":  {"Bearer f", func(s *setup) { s.user["tokenFile"] = s.write("token", []byte(" f\r\n")) }},

		"http and a token":       {"anonymous", overHTTP(user(fields{"token": "t"}))},
		"http and a password":    {"anonymous", overHTTP(user(fields{"username": "me", "password": "pw"}))},
		"http and a plugin":      {"anonymous", overHTTP(prints("{token: t}"))},
		"http and impersonation": {"anonymous as her", overHTTP(user(fields{"token": "t", "as": "her"}))},

		"an unused context with no cluster": {withTheToken, unused("contexts", fields{"name": "x", "context": fields{"user": "u"}})},
		"an unused context that is null":    {withTheToken, unused("contexts", fields{"name": "x", "context": nil})},
		"a nameless cluster":                {withTheToken, unused("clusters", fields{"cluster": fields{"server": "x"}})},
		"an unused null env value":          {withTheToken, unused("users", fields{"name": "x", "user": fields{"exec": fields{"env": []fields{{"name": "A", "value": nil}}}}})},
		"an unused nameless auth-provider":  {withTheToken, unused("users", fields{"name": "x", "user": fields{"auth-provider": fields{}}})},
		"an unused unknown interactiveMode": {withTheToken, unused("users", fields{"name": "x", "user": fields{"exec": fields{"interactiveMode": "?"}}})},

		"a plugin":                      {withTheToken, plugin("Never", "token=t; "+printToken)},
		"a plugin with an empty env":    {"Bearer set", plugin("Never", "token=${EMPTY+set}; "+printToken)},
		"a plugin that answers in YAML": {withTheToken, prints("\n  token: t\n  expirationTimestamp: 2999-01-01T00:00:00Z")},
		"a plugin with null fields":     {withTheToken, prints(`{"token": "t", "clientKeyData": null, "clientCertificateData": null, "expirationTimestamp": null}`)},
		"a plugin with a certificate": {"certificate leaf", prints(fmt.Sprintf("{token: null, clientCertificateData: %s, clientKeyData: %s}",
			quoted(client.pem()), quoted(block("EC PRIVATE KEY", client.pkcs8()))))},
		"a plugin with half a certificate": {refused, prints(fmt.Sprintf("{token: t, clientCertificateData: %s}", quoted(client.pem())))},
		"a plugin with nothing":            {refused, prints("{}")},
		"a plugin that fails":              {refused, plugin("Never", "token=t; "+printToken+"; exit 1")},
		"a plugin that needs a terminal":   {refused, plugin("Always", "token=t; "+printToken)},
	}.run(t)
}

func TestAPluginsCodeIsShownWhileItWaits(t *testing.T) {
	for client, args := range clients {
		t.Run(client, func(t *testing.T) {
			s := newSetup(t, plugin("Never", `echo your code is 1234 >&2; until [ -e "$HOME/confirmed" ]; do sleep 0.05; done; token=t; `+printToken))
			command := s.command(args())
			stderr := testutil.OrPanic(command.StderrPipe())
			testutil.Check(t, command.Start())
			line, _ := bufio.NewReader(stderr).ReadString('\n')
			s.write("confirmed", nil)
			_, _ = io.Copy(io.Discard, stderr)
			_ = command.Wait() // The server has nothing to find.
			if line != "your code is 1234\n" || s.verdict() != withTheToken {
				t.Errorf("it printed %q, and the verdict is %q", line, s.verdict())
			}
		})
	}
}

// askForPIN issues what it reads from a terminal, or "none".
const askForPIN = `token=none; case $KUBERNETES_EXEC_INFO in *'"interactive":true'*) read -r token;; esac; ` + printToken

// onTerminal runs a command with a terminal, at which a PIN has been typed.
func (s *setup) onTerminal(args []string) {
	if _, err := exec.LookPath("script"); err != nil {
		s.Skip("SKIPPED: this test needs the program script, of util-linux")
	}
	command := s.command([]string{"script", "--quiet", "--command", "'" + strings.Join(args, "' '") + "'", "/dev/null"})
	command.Stdin = strings.NewReader("1234\n")
	printed, _ := command.CombinedOutput() // The server has nothing to find.
	s.Logf("%s", printed)
}

func TestInteractiveMode(t *testing.T) {
	for client, args := range clients {
		for mode, want := range map[string]string{"Always": "Bearer 1234", "IfAvailable": "Bearer 1234", "Never": "Bearer none"} {
			t.Run(mode+"/"+client, func(t *testing.T) {
				s := newSetup(t, plugin(mode, askForPIN))
				if s.onTerminal(args()); s.verdict() != want {
					t.Errorf("got %q, want %q", s.verdict(), want)
				}
			})
		}
	}
}

// awaitFailure opens a manager, which cannot sync with a server that has nothing, and returns why.
func awaitFailure(t *testing.T, options nswatch.Options) (cause string) {
	options.Logger = slog.New(slog.DiscardHandler)
	manager := testutil.OrPanic(native.Open(options))
	defer func() { testutil.Check(t, manager.Close()) }()
	testutil.Eventually(t, func() error {
		if cause = manager.Status().Error; !strings.Contains(cause, "cannot list") {
			return fmt.Errorf("the status says %q", cause)
		}
		return nil
	})
	return cause
}

func TestTheLibraryLeavesItsHostsTerminalAlone(t *testing.T) {
	if os.Getenv("IS_HOST") != "" {
		awaitFailure(t, nswatch.Options{})
		return
	}
	for mode, want := range map[string]string{"Always": refused, "IfAvailable": "Bearer none"} {
		s := newSetup(t, plugin(mode, `[ -t 0 ] || [ -t 2 ] && exit 1; `+askForPIN))
		s.env = []string{"IS_HOST=1"}
		if s.onTerminal([]string{testutil.OrPanic(os.Executable()), "-test.run=^" + t.Name() + "$"}); s.verdict() != want {
			t.Errorf("%s: got %q, want %q", mode, s.verdict(), want)
		}
	}
}

// client-go sends it too, unlike a kubeconfig's.
func TestARESTConfigsTokenIsSentOverHTTP(t *testing.T) {
	s := newSetup(t, func(*setup) {})
	awaitFailure(t, nswatch.Options{RESTConfig: &rest.Config{Host: s.apiServer(nil).URL, BearerToken: "t"}})
	if got := s.verdict(); got != withTheToken {
		t.Errorf("got %q", got)
	}
}

func TestAnExpiredOIDCTokenIsNamedAsTheCause(t *testing.T) {
	s := newSetup(t, func(s *setup) {
		s.user = fields{"auth-provider": fields{"name": "oidc", "config": fields{"id-token": "expired", "refresh-token": "r"}}}
		s.server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	})
	if printed, _ := s.command(clients["nswatch"]()).CombinedOutput(); !strings.Contains(string(printed), "run any kubectl command") {
		t.Errorf("it printed: %s", printed)
	}
}
