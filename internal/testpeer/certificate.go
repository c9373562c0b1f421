package testpeer

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"math/big"
	"net"
	"time"
)

// SelfSigned makes a certificate for the tests' addresses that serves either end, and a pool that
// trusts it. It depends on the name alone, so two processes that use one name trust each other.
func SelfSigned(name string) ([]tls.Certificate, *x509.CertPool) {
	seed := sha256.Sum256([]byte(name))
	key := ed25519.NewKeyFromSeed(seed[:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv4(192, 0, 2, 1)},
	}
	certificate := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return []tls.Certificate{{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}}, trusted
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
