package native_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"nswatch"
	"nswatch/internal/testutil"
	"nswatch/native"
)

// serve runs an API server with one tenant, behind admit.
func serve(t *testing.T, admit func(http.ResponseWriter, *http.Request) bool) *rest.Config {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !admit(w, r) {
			return
		}
		if r.URL.Query().Has("watch") {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			return
		}
		_, _ = fmt.Fprint(w, `{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"a","uid":"1"}}]}`)
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
}

func run(t *testing.T, options nswatch.Options) nswatch.NamespaceManager {
	options.IgnoreEnv = true
	m, err := native.RunManagedNamespaceWatcher(t.Context(), nswatch.ManagedNamespaceWatcherConfig{Options: options})
	testutil.Check(t, err)
	t.Cleanup(func() { <-m.Done() })
	return m
}

func TestARESTConfigCarriesItsPathImpersonationAndRotatingToken(t *testing.T) {
	config := serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		got := fmt.Sprint(r.URL.Path, r.Header["Authorization"], r.Header["Impersonate-User"], r.Header["Impersonate-Group"], r.UserAgent())
		if got != "/proxy/api/v1/namespaces[Bearer new] [jo] [a b]nswatch/"+native.Version()+" (router)" {
			http.Error(w, got, http.StatusUnauthorized)
			return false
		}
		return true
	})
	config.Host += "/proxy"
	config.BearerToken, config.BearerTokenFile = "stale", filepath.Join(t.TempDir(), "token")
	config.Impersonate = rest.ImpersonationConfig{UserName: "jo", Groups: []string{"a", "b"}}
	testutil.Check(t, os.WriteFile(config.BearerTokenFile, []byte("old\n"), 0o600))

	m := run(t, nswatch.Options{RESTConfig: config, Component: "router", Logger: quiet})
	testutil.Eventually(t, func() bool { return strings.Contains(m.Status().Error, "Bearer old") })
	testutil.Check(t, os.WriteFile(config.BearerTokenFile, []byte("new\n"), 0o600))
	testutil.Eventually(t, func() bool { return m.IsTenant("a") })
}

func TestARESTConfigCarriesItsCredentialPlugin(t *testing.T) {
	config := serve(t, func(_ http.ResponseWriter, r *http.Request) bool {
		return r.Header.Get("Authorization") == "Bearer made"
	})
	config.ExecProvider = &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1",
		Command:    "sh",
		Args:       []string{"-c", `echo "{\"status\":{\"token\":\"$TOKEN\"}}"`},
		Env:        []clientcmdapi.ExecEnvVar{{Name: "TOKEN", Value: "made"}},
	}
	m := run(t, nswatch.Options{RESTConfig: config})
	testutil.Eventually(t, func() bool { return m.IsTenant("a") })
}

func TestAServerThatNoAuthorityVouchesForIsRefused(t *testing.T) {
	config := serve(t, func(http.ResponseWriter, *http.Request) bool { return true })
	config.Insecure = false
	m := run(t, nswatch.Options{RESTConfig: config, Logger: quiet})
	testutil.Eventually(t, func() bool { return strings.Contains(m.Status().Error, "certificate") })
	equal(t, m.Snapshot())
}

func TestWhatARESTConfigCannotCarryIsNamed(t *testing.T) {
	for field, config := range map[string]rest.Config{
		"Transport":     {Transport: http.DefaultTransport},
		"WrapTransport": {WrapTransport: func(next http.RoundTripper) http.RoundTripper { return next }},
		"Dial":          {Dial: (&net.Dialer{}).DialContext},
		"AuthProvider":  {AuthProvider: &clientcmdapi.AuthProviderConfig{Name: "oidc"}},
		"Host":          {},
	} {
		_, err := native.Open(nswatch.Options{RESTConfig: &config})
		fails(t, err, nswatch.ErrConfig, "rest.Config."+field+":")
	}
}

func TestResetConnectionsDoNotKillTheHost(t *testing.T) {
	var requests atomic.Int32
	config := serve(t, func(w http.ResponseWriter, _ *http.Request) bool {
		if requests.Add(1) > 4 {
			return true
		}
		connection, _, _ := w.(http.Hijacker).Hijack()
		socket := connection.(interface{ NetConn() net.Conn }).NetConn().(*net.TCPConn)
		_, _ = socket.SetLinger(0), socket.Close()
		return false
	})
	m := run(t, nswatch.Options{RESTConfig: config, Logger: quiet})
	testutil.Eventually(t, func() bool { return m.IsTenant("a") })
}

type panickingHandler struct {
	slog.Handler
	lines chan string
}

func (panickingHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h panickingHandler) Handle(_ context.Context, line slog.Record) error {
	select {
	case h.lines <- line.Level.String() + " " + line.Message:
	default:
	}
	panic("a broken logger")
}

func TestLogsReachTheHostAsOneLineEvenIfItsLoggerPanics(t *testing.T) {
	config := serve(t, func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, "go\naway\x1b[2J", http.StatusInternalServerError)
		return false
	})
	lines := make(chan string, 1)
	run(t, nswatch.Options{RESTConfig: config, Logger: slog.New(panickingHandler{lines: lines})})
	equal(t, []string{<-lines}, `WARN cannot list namespaces: HTTP 500: go\naway\u{1b}[2J`)
}

func TestWithoutCgoTheBuildFailsAndNamesTheFix(t *testing.T) {
	list := func(pkg string) string {
		command := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{.CgoFiles}}{{end}}", pkg)
		output, err := command.Output()
		testutil.Check(t, err)
		return string(output)
	}
	if imports := list("nswatch"); strings.Contains(imports, ".go") {
		t.Fatalf("the types need cgo:\n%s", imports)
	}
	build := exec.Command("go", "build", "nswatch/native")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err == nil || !strings.Contains(string(output), "CGO_ENABLED=1") {
		t.Fatalf("got %v:\n%s", err, output)
	}
}
