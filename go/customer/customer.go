// Package customer lets the fission command do its work with the rights of nswatch-customer. It
// needs no cgo. For anyone who is not a customer of the command's namespace, it only repeats some creates.
package customer

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/spf13/pflag"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatch/internal/transport"
)

const patience = 30 * time.Second

// Command is one run of the fission command. The zero value is no customer's.
type Command struct {
	named, namespace string
	client           kubernetes.Interface
	isCustomer       func() bool
	router           *router
}

// NoteFlags finds the namespace that the command line names, as Fission does.
func (c *Command) NoteFlags(flags *pflag.FlagSet) {
	c.named = os.Getenv("FISSION_DEFAULT_NAMESPACE")
	for _, name := range []string{"canaryNamespace", "triggerNamespace", "pkgNamespace", "envNamespace", "fnNamespace", "namespace"} {
		if flags.Changed(name) {
			c.named = cmp.Or(flags.Lookup(name).Value.String(), c.named)
		}
	}
}

// Adapt returns the config from which the command makes its clients. It asks the cluster nothing yet.
func (c *Command) Adapt(config *rest.Config, contextNamespace string) *rest.Config {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return config // Fission reports that.
	}
	c.namespace, c.client = cmp.Or(c.named, contextNamespace), client
	// As the chart's guard tells a customer.
	c.isCustomer = sync.OnceValue(func() bool { return c.may("use") && !c.may("administer") })
	if address := os.Getenv("FISSION_ROUTER_URL"); address != "" && c.router == nil {
		c.router = newRouter(c, address, http.DefaultTransport)
		// All of the command's own clients are made from this.
		http.DefaultTransport = c.router
	}
	adapted := rest.CopyConfig(config)
	adapted.Wrap(func(next http.RoundTripper) http.RoundTripper { return narrowing{c, transport.RepeatCreates(next)} })
	return adapted
}

// IsCustomer asks the cluster once.
func (c *Command) IsCustomer() bool { return c.isCustomer != nil && c.isCustomer() }

func (c *Command) may(verb string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	review, err := c.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: c.namespace, Verb: verb, Group: "nswatch.fission.io", Resource: "tenants"}},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed
}

var everywhere = regexp.MustCompile(`(/apis/fission\.io/v1|/api/v1)/(pods|events|[a-z]+triggers|functions|environments|packages|canaryconfigs)$`)

// narrowing answers a customer's list of every namespace with that of its own.
type narrowing struct {
	*Command
	next http.RoundTripper
}

func (n narrowing) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := n.next.RoundTrip(r)
	if err != nil || response.StatusCode != http.StatusForbidden || r.Method != http.MethodGet || !everywhere.MatchString(r.URL.Path) || !n.IsCustomer() {
		return response, err
	}
	_ = response.Body.Close()
	r = r.Clone(r.Context())
	r.URL.Path = everywhere.ReplaceAllString(r.URL.Path, "${1}/namespaces/"+n.namespace+"/${2}")
	return n.next.RoundTrip(r)
}
