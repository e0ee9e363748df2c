package archives

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const surveyTimeout = 10 * time.Minute

// archiveName matches the names that Fission gives, bare or in a namespace's folder.
var archiveName = regexp.MustCompile(`^(` + tenantFolders + `[a-z0-9-]{1,63}/)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// Cluster reads which namespaces exist, and which archives their Packages name.
type Cluster struct{ core corev1client.CoreV1Interface }

// NewCluster needs the rights of the role storagesvc.
func NewCluster(config *rest.Config) (*Cluster, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{core}, nil
}

// uidOf is empty for a namespace that does not exist.
func (c *Cluster) uidOf(ctx context.Context, name string) (string, error) {
	namespace, err := c.core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("read the namespace %s: %w", name, err)
	}
	return string(namespace.UID), nil
}

// reference is a Package's URL of an archive.
type reference struct {
	namespace, pkg string
	// archive is its name in the Store.
	archive string
	// isDirect is set for a bucket's own URL, which is read past the storage service.
	isDirect bool
}

// survey is the cluster at one time.
type survey struct {
	// references is by the last part of an archive's name, so that no spelling of an id is missed.
	references map[string][]reference
	namespaces map[string]listed
}

// listed has only fields that are text in any object that the API server admits, so it always decodes.
type listed struct {
	Metadata struct{ Namespace, Name, UID, DeletionTimestamp string }
	Spec     struct{ Source, Deployment struct{ URL string } }
}

func (c *Cluster) survey(ctx context.Context) (*survey, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	s := &survey{map[string][]reference{}, map[string]listed{}}
	if err := c.list(ctx, "/apis/fission.io/v1/packages", s.addPackage); err != nil {
		return nil, fmt.Errorf("list the packages: %w", err)
	}
	// These come last: a namespace that has lost its Packages by being deleted must be seen as such.
	if err := c.list(ctx, "/api/v1/namespaces", func(namespace listed) { s.namespaces[namespace.Metadata.Name] = namespace }); err != nil {
		return nil, fmt.Errorf("list the namespaces: %w", err)
	}
	return s, nil
}

func (s *survey) addPackage(pkg listed) {
	for _, address := range []string{pkg.Spec.Source.URL, pkg.Spec.Deployment.URL} {
		parsed, err := url.Parse(address)
		if err != nil {
			continue // No fetcher could follow it either.
		}
		id := parsed.Query().Get("id")
		if archive := nameOf(cmp.Or(id, parsed.Path)); archiveName.MatchString(archive) {
			// A part of a string would keep all of it, and a URL may be long.
			archive = strings.Clone(archive)
			bare := path.Base(archive)
			s.references[bare] = append(s.references[bare], reference{pkg.Metadata.Namespace, pkg.Metadata.Name, archive, id == ""})
		}
	}
}

// ownerIn is the owner that a namespace is now.
func (s *survey) ownerIn(namespace string) string {
	return namespace + "/" + s.namespaces[namespace].Metadata.UID
}

// mayBe reports whether an owner is the namespace that has its name now, or lacks the UID to tell.
func (s *survey) mayBe(owner, namespace string) bool {
	return owner == s.ownerIn(namespace) || owner == namespace+"/"
}

func (s *survey) isDeleted(owner string) bool {
	namespace, exists := s.namespaces[namespaceOf(owner)]
	return !exists || namespace.Metadata.DeletionTimestamp != "" || !s.mayBe(owner, namespace.Metadata.Name)
}

// list holds one object at a time, since a page of Packages can take hundreds of megabytes.
func (c *Cluster) list(ctx context.Context, collection string, each func(listed)) error {
	for next := ""; ; {
		body, err := c.core.RESTClient().Get().AbsPath(collection).SetHeader("Accept", "application/json").
			Param("limit", "200").Param("continue", next).Stream(ctx)
		if err != nil {
			return err
		}
		next, err = readPage(body, each)
		_ = body.Close()
		if err != nil || next == "" {
			return err
		}
	}
}

// readPage fails on a page that is cut short.
func readPage(body io.Reader, each func(listed)) (next string, err error) {
	decoder := json.NewDecoder(body)
	token := func() (found json.Token) {
		if err == nil {
			found, err = decoder.Token()
		}
		return found
	}
	var page struct{ Continue string }
	for token(); err == nil && decoder.More(); {
		switch token() {
		case "metadata":
			err = decoder.Decode(&page)
		case "items":
			if token() == nil {
				continue
			}
			for err == nil && decoder.More() {
				var item listed
				if err = decoder.Decode(&item); err == nil {
					each(item)
				}
			}
			token()
		default:
			err = cmp.Or(err, decoder.Decode(new(json.RawMessage)))
		}
	}
	token()
	return page.Continue, err
}
