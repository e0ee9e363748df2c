package connect_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"slices"
	"testing"

	"nswatch-tests/internal/testutil"
)

var rsaKey = testutil.OrPanic(rsa.GenerateKey(rand.Reader, 2048))

func edKey() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) }

func TestServerCertificates(t *testing.T) {
	leaf := func(changes ...change) func(*setup) {
		return func(s *setup) { s.serve(issue(authority, changes...), authority) }
	}
	signer := func(of change, signing ...change) func(*setup) {
		return func(s *setup) {
			root := issue(nil, isAuthority, of)
			s.serve(issue(root, signing...), root)
		}
	}
	itself := func(changes ...change) func(*setup) {
		return func(s *setup) {
			own := issue(nil, append(changes, isAuthority)...)
			s.serve(own, own)
		}
	}
	cases{
		"P-256":        {withTheToken, leaf()},
		"P-384":        {withTheToken, leaf(onCurve(elliptic.P384()))},
		"P-521":        {withTheToken, leaf(onCurve(elliptic.P521()))},
		"RSA":          {withTheToken, leaf(withKey(rsaKey))},
		"Ed25519":      {withTheToken, leaf(withKey(edKey()))},
		"expired":      {refused, leaf(expired)},
		"another name": {refused, leaf(otherName)},
		"for clients":  {refused, leaf(forClients)},

		"a P-521 authority":              {withTheToken, signer(onCurve(elliptic.P521()))},
		"a P-521 authority with SHA-256": {withTheToken, signer(onCurve(elliptic.P521()), signedWith(x509.ECDSAWithSHA256))},
		"a P-256 authority with SHA-512": {withTheToken, signer(onCurve(elliptic.P256()), signedWith(x509.ECDSAWithSHA512))},
		"an RSA authority with PSS":      {withTheToken, signer(withKey(rsaKey), signedWith(x509.SHA256WithRSAPSS))},
		"an expired authority":           {refused, signer(expired)},
		"an authority that is no CA":     {refused, signer(func(i *identity) { i.IsCA = false })},
		"an authority that may not sign": {refused, signer(func(i *identity) { i.KeyUsage = x509.KeyUsageDigitalSignature })},
		"an authority for clients":       {refused, signer(forClients)},
		"an authority for other names":   {refused, signer(func(i *identity) { i.PermittedDNSDomains = []string{"other.invalid"} })},
		"a namesake of the authority":    {refused, func(s *setup) { s.serve(issue(issue(nil, isAuthority)), authority) }},
		"an intermediate authority": {withTheToken, func(s *setup) {
			s.serve(issue(issue(authority, isAuthority, func(i *identity) { i.Subject.CommonName = "between" })), authority)
		}},
		"a damaged block before the authority": {withTheToken, func(s *setup) {
			damaged := []byte("-----BEGIN CERTIFICATE-----\n*\n-----END CERTIFICATE-----\n")
			s.cluster["certificate-authority-data"] = slices.Concat(damaged, block("CERTIFICATE", []byte("junk")), authority.pem())
		}},

		"its own authority":                   {withTheToken, itself()},
		"its own authority, expired":          {refused, itself(expired)},
		"its own authority, for another name": {refused, itself(otherName)},
		"its own authority, for clients":      {refused, itself(forClients)},
		"its own authority's namesake":        {refused, func(s *setup) { s.serve(issue(nil, isAuthority), authority) }},
		"trusted without its authority": {withTheToken, func(s *setup) {
			pinned := issue(authority)
			s.serve(pinned, pinned)
		}},

		"tls-server-name": {withTheToken, func(s *setup) {
			s.serve(issue(authority, otherName), authority)
			s.cluster["tls-server-name"] = "other.invalid"
		}},
		"no authority": {refused, func(s *setup) { s.cluster = fields{"server": s.server.URL} }},
		"insecure":     {withTheToken, func(s *setup) { s.cluster = fields{"server": s.server.URL, "insecure-skip-tls-verify": true} }},
		"version 1":    {refused, func(s *setup) { s.serve(ofVersion1(), authority) }},
		"insecure and version 1": {withTheToken, func(s *setup) {
			s.cluster = fields{"server": s.apiServer(ofVersion1()).URL, "insecure-skip-tls-verify": true}
		}},
		"insecure and an authority": {refused, func(s *setup) { s.cluster["insecure-skip-tls-verify"] = true }},
	}.run(t)
}

func TestClientKeys(t *testing.T) {
	const accepted = "certificate leaf"
	onEC, onRSA, onP521, onEd := issue(authority), issue(authority, withKey(rsaKey)), issue(authority, onCurve(elliptic.P521())), issue(authority, withKey(edKey()))
	sec1 := testutil.OrPanic(x509.MarshalECPrivateKey(onEC.key.(*ecdsa.PrivateKey)))
	user := func(i *identity, key ...[]byte) func(*setup) {
		return func(s *setup) {
			s.user = fields{"client-certificate": s.write("crt", i.pem()), "client-key": s.write("key", slices.Concat(key...))}
		}
	}
	cases{
		"PKCS#8":                       {accepted, user(onEC, block("PRIVATE KEY", onEC.pkcs8()))},
		"PKCS#8 under an EC header":    {accepted, user(onEC, block("EC PRIVATE KEY", onEC.pkcs8()))},
		"PKCS#8 under an RSA header":   {accepted, user(onRSA, block("RSA PRIVATE KEY", onRSA.pkcs8()))},
		"PKCS#1":                       {accepted, user(onRSA, block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey)))},
		"PKCS#1 under a PKCS#8 header": {accepted, user(onRSA, block("PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey)))},
		"SEC1 under a PKCS#8 header":   {accepted, user(onEC, block("PRIVATE KEY", sec1))},
		"SEC1 after other blocks":      {accepted, user(onEC, block("EC PARAMETERS", []byte{6}), onEC.pem(), block("EC PRIVATE KEY", sec1))},
		"P-521":                        {accepted, user(onP521, block("PRIVATE KEY", onP521.pkcs8()))},
		"Ed25519":                      {accepted, user(onEd, block("PRIVATE KEY", onEd.pkcs8()))},
		"another certificate's key":    {refused, user(issue(authority), block("PRIVATE KEY", onEC.pkcs8()))},
		"no key":                       {refused, func(s *setup) { s.user["client-certificate-data"] = onEC.pem() }},
		"no certificate":               {withTheToken, func(s *setup) { s.user["client-key-data"] = block("PRIVATE KEY", onEC.pkcs8()) }},
	}.run(t)
}
