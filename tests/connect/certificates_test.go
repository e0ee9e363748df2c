package connect_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"net"
	"time"

	"nswatch-tests/internal/testutil"
)

const serverName = "api.corp.invalid"

// identity is a certificate with its key.
type identity struct {
	*x509.Certificate
	key crypto.Signer
	// signer is nil if it has signed itself.
	signer *identity
}

type change = func(*identity)

// issue makes a server's certificate on P-256, but for the changes.
func issue(signer *identity, changes ...change) *identity {
	i := &identity{signer: signer, key: testutil.OrPanic(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), Certificate: &x509.Certificate{
		Subject:   pkix.Name{CommonName: "leaf"},
		NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{serverName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		BasicConstraintsValid: true,
	}}
	for _, change := range changes {
		change(i)
	}
	if signer == nil {
		signer = i
	}
	i.Certificate = testutil.OrPanic(x509.ParseCertificate(testutil.OrPanic(x509.CreateCertificate(rand.Reader, i.Certificate, signer.Certificate, i.key.Public(), signer.key))))
	return i
}

// ofVersion1 takes the version and the extensions out of a certificate, since Go makes only version 3.
func ofVersion1() *identity {
	i := issue(authority)
	var whole struct {
		Fields               []asn1.RawValue
		Algorithm, Signature asn1.RawValue
	}
	testutil.OrPanic(asn1.Unmarshal(i.Raw, &whole))
	whole.Fields = whole.Fields[1 : len(whole.Fields)-1]
	digest := sha256.Sum256(testutil.OrPanic(asn1.Marshal(whole.Fields)))
	signature := testutil.OrPanic(authority.key.Sign(rand.Reader, digest[:], crypto.SHA256))
	whole.Signature = asn1.RawValue{Tag: asn1.TagBitString, Bytes: append([]byte{0}, signature...)}
	i.Certificate = testutil.OrPanic(x509.ParseCertificate(testutil.OrPanic(asn1.Marshal(whole))))
	return i
}

func isAuthority(i *identity) { i.IsCA, i.Subject.CommonName = true, "authority" }
func expired(i *identity)     { i.NotAfter = time.Now().Add(-time.Hour) }
func otherName(i *identity)   { i.DNSNames, i.IPAddresses = []string{"other.invalid"}, nil }
func forClients(i *identity)  { i.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }

func withKey(key crypto.Signer) change { return func(i *identity) { i.key = key } }

func onCurve(curve elliptic.Curve) change {
	return withKey(testutil.OrPanic(ecdsa.GenerateKey(curve, rand.Reader)))
}

func signedWith(algorithm x509.SignatureAlgorithm) change {
	return func(i *identity) { i.SignatureAlgorithm = algorithm }
}

func (i *identity) pem() []byte { return block("CERTIFICATE", i.Raw) }

func (i *identity) pkcs8() []byte { return testutil.OrPanic(x509.MarshalPKCS8PrivateKey(i.key)) }

func block(header string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: header, Bytes: der})
}

// serving sends the intermediate authorities too.
func (i *identity) serving() *tls.Config {
	chain := tls.Certificate{Certificate: [][]byte{i.Raw}, PrivateKey: i.key}
	for link := i.signer; link != nil && link.signer != nil; link = link.signer {
		chain.Certificate = append(chain.Certificate, link.Raw)
	}
	return &tls.Config{Certificates: []tls.Certificate{chain}}
}
