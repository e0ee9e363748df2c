package archives

import (
	"encoding/json"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"

	"k8s.io/apimachinery/pkg/util/uuid"

	"nswatch/archives"
)

// IDPrefix begins each id of a StandIn.
const IDPrefix = "/store/"

// StandIn has the routes of Fission's storage service, and is its archives.Store.
// Like Fission's, it admits anyone, and takes many spellings of an id.
type StandIn struct{ files sync.Map }

// Has is for archives.Store.
func (s *StandIn) Has(name string) (bool, error) {
	_, exists := s.files.Load(name)
	return exists, nil
}

// Get is for archives.Store.
func (s *StandIn) Get(name string) ([]byte, error) {
	if content, exists := s.files.Load(name); exists {
		return content.([]byte), nil
	}
	return nil, fs.ErrNotExist
}

// Put is for archives.Store.
func (s *StandIn) Put(name string, content []byte) error {
	s.files.Store(name, content)
	return nil
}

func (s *StandIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := s.serve(w, r); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func (s *StandIn) serve(w http.ResponseWriter, r *http.Request) error {
	switch id := r.URL.Query().Get("id"); {
	case r.Method == http.MethodPost:
		file, _, err := r.FormFile("uploadfile")
		if err != nil {
			return err
		}
		content, err := io.ReadAll(file)
		if err != nil {
			return err
		}
		name := string(uuid.NewUUID())
		s.files.Store(name, content)
		return json.NewEncoder(w).Encode(map[string]string{"id": IDPrefix + name})
	case id == "":
		ids := []string{}
		for name := range s.files.Range {
			if !archives.IsRecord(name.(string)) {
				ids = append(ids, IDPrefix+name.(string))
			}
		}
		return json.NewEncoder(w).Encode(ids)
	case r.Method == http.MethodDelete:
		s.files.Delete(path.Base(id))
		return nil
	default:
		content, err := s.Get(path.Base(id))
		if err == nil {
			_, err = w.Write(content)
		}
		return err
	}
}

// From returns a client whose requests reach a handler from an address, with no network.
func From(address string, handler http.Handler, key string) Client {
	return Client{HTTP: &http.Client{Transport: direct{address, handler}}, URL: "http://storagesvc.test", Key: key}
}

type direct struct {
	address string
	handler http.Handler
}

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.RemoteAddr = net.JoinHostPort(d.address, "1")
	if r.Body == nil {
		r.Body = http.NoBody
	}
	answer := httptest.NewRecorder()
	d.handler.ServeHTTP(answer, r)
	return answer.Result(), nil
}
