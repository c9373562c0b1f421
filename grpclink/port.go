package grpclink

import (
	"context"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/ucxrx/ucxrx/link"
)

// sortingCredentials let one port serve both paths. They secure each socket that grpc-go
// has accepted, and its first bytes then say whether it stays with grpc-go or goes to link.
type sortingCredentials struct {
	credentials.TransportCredentials
	server *Server
}

// ServerHandshake runs under grpc-go's deadline for a new connection.
func (c sortingCredentials) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	keepOpen := context.AfterFunc(c.server.listening, func() { _ = socket.Close() }) // grpc-go's stop would wait for a silent client
	defer keepOpen()
	secured, auth, err := c.TransportCredentials.ServerHandshake(readyFor(c.TransportCredentials, socket))
	if err != nil {
		return nil, nil, err
	}
	conn, isNode, err := link.Sniff(secured)
	switch {
	case err != nil:
		return nil, nil, err
	case !keepOpen():
		return nil, nil, net.ErrClosed
	case !isNode:
		return conn, &http2Client{conn: secured, auth: auth}, nil
	}
	c.server.serveFast(conn, secured, auth)
	return nil, nil, credentials.ErrConnDispatched
}

// identify applies Link.Accept and Link.Identify, and gives the peer that the client's handlers see.
func (s *Server) identify(conn net.Conn, auth credentials.AuthInfo, name string) (*peer.Peer, error) {
	cfg := &s.cfg.Link
	if err := cfg.Accept(conn, name); err != nil {
		return nil, err
	}
	if cfg.Identify != nil {
		identity, err := cfg.Identify(conn, name)
		if err != nil {
			return nil, err
		}
		if own, ok := identity.(credentials.AuthInfo); ok {
			auth = own
		}
	}
	return &peer.Peer{Addr: conn.RemoteAddr(), LocalAddr: conn.LocalAddr(), AuthInfo: auth}, nil
}

// fastClient is the identity of a link.Peer.
type fastClient struct {
	peer   *peer.Peer
	values context.Context // as the stats handlers have tagged the connection
}

// serveFast returns after link's handshake. conn is secured as link.Sniff has returned it.
func (s *Server) serveFast(conn, secured net.Conn, auth credentials.AuthInfo) {
	endEvents := func() {}
	p, err := s.node.ServeConn(conn, func(name string) (_ any, err error) {
		client := new(fastClient)
		if client.peer, err = s.identify(secured, auth, name); err != nil {
			return nil, err
		}
		client.values, endEvents = beginConnEvents(peer.NewContext(context.Background(), client.peer), s.cfg.StatsHandlers, serverSide)
		return client, nil
	})
	if err != nil || len(s.cfg.StatsHandlers) == 0 { // link has logged the error
		endEvents()
		return
	}
	s.connections.Add(1)
	go func() {
		defer s.connections.Done()
		<-p.Done()
		endEvents()
	}()
}
