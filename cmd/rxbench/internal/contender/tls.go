package contender

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// tlsConfig is nil unless s has TLS. Nobody checks its certificate: the ends are
// rxbench's own children, on the loopback interface, and send nothing of value.
func tlsConfig(s harness.Setup) (*tls.Config, error) {
	if !s.TLS {
		return nil, nil
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	var blank x509.Certificate
	der, err := x509.CreateCertificate(rand.Reader, &blank, &blank, public, private)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, InsecureSkipVerify: true}, err
}
