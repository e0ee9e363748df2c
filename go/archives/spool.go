package archives

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"os"
)

// largestBody is the limit of Fission's own verifier.
const largestBody = 256 << 20

// spool reads a body to learn its SHA-256, which a signature covers, and returns it
// to be read again. It goes to a file, so that no caller can fill the memory.
func spool(w http.ResponseWriter, body io.ReadCloser) (io.ReadCloser, string, error) {
	hash := sha256.New()
	if body == http.NoBody {
		return body, hex.EncodeToString(hash.Sum(nil)), nil
	}
	file, err := os.CreateTemp("", "nswatch-upload-")
	if err != nil {
		return nil, "", err
	}
	// The open file lives on without its name.
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.Copy(io.MultiWriter(file, hash), http.MaxBytesReader(w, body, largestBody))
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, "", errors.Join(err, file.Close())
	}
	return file, hex.EncodeToString(hash.Sum(nil)), nil
}
