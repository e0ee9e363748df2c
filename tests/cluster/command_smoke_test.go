package cluster_test

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// echoRouter stands in for Fission's: a request that matches a trigger gets the code of its namespace's package.
func echoRouter(w http.ResponseWriter, r *http.Request) {
	triggers, err := plane.Dynamic.Resource(cluster.FissionResource("httptriggers")).List(r.Context(), metav1.ListOptions{})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	for _, trigger := range triggers.Items {
		path, _, _ := unstructured.NestedString(trigger.Object, "spec", "relativeurl")
		host, _, _ := unstructured.NestedString(trigger.Object, "spec", "host")
		if path != r.URL.Path || cmp.Or(host, r.Host) != r.Host {
			continue
		}
		if pkg, err := plane.Dynamic.Resource(cluster.FissionResource("packages")).Namespace(trigger.GetNamespace()).Get(r.Context(), "smoke", metav1.GetOptions{}); err == nil {
			literal, _, _ := unstructured.NestedString(pkg.Object, "spec", "deployment", "literal")
			code, _ := base64.StdEncoding.DecodeString(literal) // Bad code fails the call.
			_, _ = w.Write(code)
			return
		}
	}
	http.NotFound(w, r)
}

func startSmoke(t *testing.T, router http.HandlerFunc, args ...string) process {
	t.Helper()
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)
	return startCommand(t, operator, append([]string{"smoke", "--image", "runtime", "--router-url", server.URL}, args...)...)
}

// finishDeletion waits for smoke to delete its namespace, and then plays the namespace controller.
func finishDeletion(t *testing.T) {
	t.Helper()
	testutil.Eventually(t, func() error {
		namespaces, err := plane.Client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
		testutil.Check(t, err)
		for _, namespace := range namespaces.Items {
			if strings.HasPrefix(namespace.Name, "nswatch-smoke-") && namespace.DeletionTimestamp != nil {
				return plane.DeleteNamespace(t.Context(), namespace.Name)
			}
		}
		return errors.New("smoke has not deleted its namespace")
	})
}

type smokeReport struct {
	Steps      []struct{ Name, Result, Detail string }
	Findings   []finding
	Pass, Fail int
}

func (report smokeReport) results() (all string) {
	for _, step := range report.Steps {
		all += step.Name + ":" + step.Result + " "
	}
	return all + fmt.Sprint(report.Pass, report.Fail)
}

func TestSmokePassesUnderEachRouteMode(t *testing.T) {
	code := filepath.Join(t.TempDir(), "hello.sh")
	testutil.Check(t, os.WriteFile(code, []byte("echo hello"), 0o600))
	for values, args := range map[string][]string{
		defaultValues: nil,
		`betweenTenants: {routes: {mode: prefix, pathPrefix: /t/}}`:        {"--language", "node"},
		`betweenTenants: {routes: {mode: host, hostSuffix: .example.com}}`: {"--code", code},
	} {
		t.Run(values, func(t *testing.T) {
			standInFission(t, values)
			startCommand(t, executorAccount, "provision")
			p := startSmoke(t, echoRouter, args...)
			finishDeletion(t)
			p.exits(t, 0, nil)
			if !regexp.MustCompile(`^(PASS \w+ +\d+\.\d\ds .+\n){4}SKIP network .+ has no pod .+\nPASS cleanup .+\nPASS=5 FAIL=0\n$`).MatchString(p.stdout.String()) {
				t.Error("the output is not the steps with their times, and the sum")
			}
		})
	}
}

func TestSmokeExplainsAFailureAndAlwaysRemovesItsNamespace(t *testing.T) {
	_, router := standInFission(t, defaultValues)
	startCommand(t, executorAccount, "provision")
	ends := func(p process, want, mention string) (report smokeReport) {
		t.Helper()
		finishDeletion(t)
		p.exits(t, 1, &report)
		if got := report.results(); got != want || !strings.Contains(fmt.Sprint(report.Steps), mention) {
			t.Errorf("got %s, want %s and the words %q", got, want, mention)
		}
		return report
	}
	const callFails = "namespace:pass served:pass function:pass call:fail network:skip cleanup:pass 4 1"

	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		called := make(chan struct{}, 1)
		p := startSmoke(t, func(_ http.ResponseWriter, r *http.Request) {
			called <- struct{}{}
			<-r.Context().Done()
		}, "--output", "json")
		select {
		case <-called:
		case <-patient(t).Done():
			t.Fatal("the router got no call")
		}
		testutil.Check(t, p.Process.Signal(signal))
		ends(p, callFails, "interrupted")
	}

	locked := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }
	ends(startSmoke(t, locked, "--output", "json"), callFails, "FISSION_AUTH_TOKEN")
	// As when another tenant's trigger takes every path.
	stranger := func(http.ResponseWriter, *http.Request) {}
	ends(startSmoke(t, stranger, "--output", "json", "--timeout", "4s"), callFails, "not with the function's text")

	router.shows(`state: {waiting: {reason: CrashLoopBackOff}}`)
	report := ends(startSmoke(t, echoRouter, "--output", "json", "--timeout", "1s"),
		"namespace:pass served:fail function:skip call:skip network:skip cleanup:pass 2 1", "")
	says(t, report.Findings, "CrashLoopBackOff")
}

// The pod has no node here, so the API server's own refusal is as far as a port-forward gets.
func TestSmokePortForwardsToAPodOfTheRoutersService(t *testing.T) {
	standInFission(t, defaultValues)
	startCommand(t, executorAccount, "provision")
	fails := func(mention string) {
		t.Helper()
		p := startCommand(t, operator, "smoke", "--image", "runtime", "--timeout", "4s")
		finishDeletion(t)
		if p.exits(t, 1, nil); !strings.Contains(p.stdout.String(), mention) {
			t.Errorf("smoke does not say %q", mention)
		}
	}
	fails("no Service fission/router")
	createService(t, `{metadata: {name: router}, spec: {selector: {svc: router}, ports: [{port: 80, targetPort: 8888}]}}`)
	fails("router-pod does not have a host assigned")
}

// reviewingRouter is echoRouter for callers whom the API server knows by our audience, and lets invoke the function.
func reviewingRouter(w http.ResponseWriter, r *http.Request) {
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: r.Header.Get("X-Fission-Tenant-Token"), Audiences: []string{"nswatch"}}}
	review, err := plane.Client.AuthenticationV1().TokenReviews().Create(r.Context(), review, metav1.CreateOptions{})
	if err != nil || !review.Status.Authenticated {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	tenant := strings.Split(r.URL.Path, "/")[1]
	name := strings.TrimPrefix(review.Status.User.Username, "system:serviceaccount:"+tenant+":")
	action := authorizationv1.ResourceAttributes{Namespace: tenant, Verb: "invoke", Group: "fission.io", Resource: "functions", Name: "smoke"}
	if allowed, err := plane.Allowed(r.Context(), tenant, name, action); err != nil || !allowed {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	echoRouter(w, r)
}

func TestSmokeCallsWithATokenAndFailsIfNoneIsNeeded(t *testing.T) {
	standInFission(t, strangersValues(t))
	startCommand(t, executorAccount, "provision")
	for exit, run := range []struct {
		router  http.HandlerFunc
		mention string
	}{{reviewingRouter, "HTTP 200 with a token, and 401 without"}, {echoRouter, "does not enforce the chart's callers.mode"}} {
		p := startSmoke(t, run.router)
		finishDeletion(t)
		if p.exits(t, exit, nil); !strings.Contains(p.stdout.String(), run.mention) {
			t.Errorf("smoke does not say %q", run.mention)
		}
	}
}
