package grpclink

import (
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/ucxrx/ucxrx/link"
)

// describe has the addresses of the connection's socket.
func describe(p *link.Peer) *peer.Peer {
	return &peer.Peer{Addr: p.RemoteAddr(), LocalAddr: p.LocalAddr(), AuthInfo: authInfo(p)}
}

func authInfo(p *link.Peer) credentials.AuthInfo {
	if own, ok := p.Identity().(credentials.AuthInfo); ok {
		return own
	}
	state := p.TLS()
	if state == nil {
		return nil
	}
	// The socket alone does not say that the calls are encrypted: see link.Config.AllowPlainRDMA.
	return credentials.TLSInfo{State: *state, CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.NoSecurity}}
}
