// Package archives speaks to a storage service as Fission's clients do.
package archives

import (
	"bytes"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// Client signs its requests unless Key is empty.
type Client struct {
	HTTP *http.Client
	// URL has no /v1/archive.
	URL string
	// Key is the master, or what a tenant has in its place.
	Key string
}

// StatusError is an answer other than 200.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string { return fmt.Sprintf("%d %q", e.Status, e.Body) }

// Want is nil if err is an answer with this status.
func Want(status int, err error) error {
	if answer := new(StatusError); errors.As(err, &answer) && answer.Status == status {
		return nil
	}
	return fmt.Errorf("want the status %d, got: %v", status, err)
}

// Send signs for one of Fission's services, such as "executor". headers are pairs of a name and a value.
func (c Client) Send(service, method, path string, body []byte, headers ...string) (string, error) {
	request, err := http.NewRequest(method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	if c.Key != "" {
		key, err := hkdf.Key(sha256.New, []byte(c.Key), nil, "fission-internal-v1:"+service, sha256.Size)
		if err != nil {
			return "", err
		}
		now, mac := time.Now().Unix(), hmac.New(sha256.New, key)
		mac.Write(fmt.Appendf(nil, "%s\n%s\n%x\n%d", method, request.URL.RequestURI(), sha256.Sum256(body), now-now%60))
		request.Header.Set("X-Fission-Auth-Timestamp", fmt.Sprint(now))
		request.Header.Set("X-Fission-Auth-Signature", hex.EncodeToString(mac.Sum(nil)))
	}
	answer, err := c.HTTP.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = answer.Body.Close() }()
	text, err := io.ReadAll(answer.Body)
	if answer.StatusCode != http.StatusOK {
		return "", &StatusError{answer.StatusCode, string(text)}
	}
	return string(text), err
}

// Path is an archive's path and query.
func Path(id string) string { return "/v1/archive?id=" + url.QueryEscape(id) }

// Do makes a request about one archive.
func (c Client) Do(method, id string) (string, error) {
	return c.Send("storagesvc", method, Path(id), nil)
}

// Upload returns the new archive's id.
func (c Client) Upload(content string) (string, error) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("uploadfile", "archive")
	if err == nil {
		_, err = io.WriteString(file, content)
	}
	if err := errors.Join(err, form.Close()); err != nil {
		return "", err
	}
	text, err := c.Send("storagesvc", http.MethodPost, "/v1/archive", body.Bytes(),
		"Content-Type", form.FormDataContentType(), "X-File-Size", fmt.Sprint(len(content)))
	if err != nil {
		return "", err
	}
	var uploaded struct{ ID string }
	err = json.Unmarshal([]byte(text), &uploaded)
	return uploaded.ID, err
}

// Lists is nil if the client's list has just these ids.
func (c Client) Lists(want ...string) error {
	text, err := c.Send("storagesvc", http.MethodGet, "/v1/archive", nil)
	if err != nil {
		return err
	}
	var ids []string
	if err := json.Unmarshal([]byte(text), &ids); err != nil {
		return err
	}
	if slices.Sort(ids); !slices.Equal(ids, slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("the list is %q, want %q", ids, want)
	}
	return nil
}

// Reads is nil if the client can download the archive, and it has this content.
func (c Client) Reads(id, want string) error {
	got, err := c.Do(http.MethodGet, id)
	if err == nil && got != want {
		return fmt.Errorf("%s holds %.40q, want %.40q", id, got, want)
	}
	return err
}

// CannotUse is nil if each of the ids is as good as absent for the client.
func (c Client) CannotUse(ids ...string) (all error) {
	for _, id := range ids {
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodDelete} {
			_, err := c.Do(method, id)
			if err := Want(http.StatusNotFound, err); err != nil {
				all = errors.Join(all, fmt.Errorf("%s of %s: %w", method, id, err))
			}
		}
	}
	return all
}
