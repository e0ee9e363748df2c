// Package connect_test gives kubectl and nswatch the same kubeconfigs, and expects the same verdict.
package connect_test

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

const (
	refused      = "refused"
	withTheToken = "Bearer t"
)

type fields = map[string]any

// setup is what a client is given. It starts as a token for a server that an authority has signed.
type setup struct {
	*scene
	server        *httptest.Server
	cluster, user fields
	// more holds further entries of the lists clusters, contexts and users.
	more map[string][]any
	env  []string
	// wrapper is a command that runs the client.
	wrapper []string
}

var authority = issue(nil, isAuthority)

// serve replaces the server and the trusted certificate.
func (s *setup) serve(certificate, trusted *identity) {
	s.server = s.apiServer(certificate)
	s.cluster = fields{"server": s.server.URL, "certificate-authority-data": trusted.pem()}
}

func (s *setup) write(name string, content []byte) string {
	testutil.Check(s.T, os.WriteFile(filepath.Join(s.dir, name), content, 0o600))
	return name
}

func newSetup(t *testing.T, arrange func(*setup)) *setup {
	s := &setup{scene: &scene{T: t, dir: t.TempDir()}, user: fields{"token": "t"}, more: map[string][]any{}}
	s.serve(issue(authority), authority)
	arrange(s)
	s.write("config", testutil.OrPanic(json.Marshal(fields{
		"apiVersion": "v1", "kind": "Config", "current-context": "main",
		"clusters": append(s.more["clusters"], fields{"name": "c", "cluster": s.cluster}),
		"users":    append(s.more["users"], fields{"name": "u", "user": s.user}),
		"contexts": append(s.more["contexts"], fields{"name": "main", "context": fields{"cluster": "c", "user": "u"}}),
	})))
	return s
}

var clients = map[string]func() []string{
	"kubectl": func() []string { return []string{testutil.OrPanic(cluster.Tool("kubectl")), "get", "--raw", "/api"} },
	"nswatch": func() []string { return []string{node.Command(), "wait", "absent", "--timeout", "0s"} },
}

func (s *setup) command(args []string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.Context(), cluster.Patience)
	s.Cleanup(cancel)
	args = slices.Concat(s.wrapper, args)
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env = append(s.env, "HOME="+s.dir, "PATH=/usr/bin:/bin", "KUBECONFIG="+filepath.Join(s.dir, "config"))
	return command
}

// verdict says which proxy was asked, if any, and how the client logged in.
func (s *setup) verdict() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.TrimSpace(s.route + " " + cmp.Or(s.login, refused))
}

type cases map[string]struct {
	want    string
	arrange func(*setup)
}

// run also holds kubectl to each expectation, so that none is merely our belief about it.
func (all cases) run(t *testing.T) {
	for client, args := range clients {
		args := args()
		for name, c := range all {
			t.Run(name+"/"+client, func(t *testing.T) {
				t.Parallel()
				s := newSetup(t, c.arrange)
				printed, _ := s.command(args).CombinedOutput() // The server has nothing to find.
				if got := s.verdict(); got != c.want {
					t.Errorf("got %q, want %q. It printed:\n%s", got, c.want, printed)
				}
			})
		}
	}
}
