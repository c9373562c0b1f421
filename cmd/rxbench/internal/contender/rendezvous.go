package contender

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// rendezvous is where the leader of a contender that dials waits for its peer.
type rendezvous struct{ listener net.Listener } // nil at the peer

func listen(s harness.Setup, network string) (r rendezvous, err error) {
	address := "127.0.0.1:0"
	if network == "unix" {
		address = "" // the kernel picks an abstract name
	}
	if s.Leader {
		r.listener, err = net.Listen(network, address)
	}
	return r, err
}

func (r rendezvous) Address() []byte {
	if r.listener == nil {
		return nil
	}
	return []byte(r.listener.Addr().String())
}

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
