package grpclink

import (
	"context"
	"log/slog"
	"net"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

// http2Client is a server's connection that speaks HTTP/2. grpc-go carries it as the
// connection's AuthInfo, and programs see the real one in its place.
type http2Client struct {
	conn     net.Conn
	auth     credentials.AuthInfo
	admitted *peer.Peer // nil until Link.Accept has passed it; only the connection's reader uses this
}

func (*http2Client) AuthType() string { return "grpclink" }

type http2ClientKey struct{}

// http2ClientOf takes the context of a connection or of one of its calls.
func http2ClientOf(ctx context.Context) *http2Client {
	if client, ok := ctx.Value(http2ClientKey{}).(*http2Client); ok {
		return client
	}
	from, _ := peer.FromContext(ctx)
	return from.AuthInfo.(*http2Client)
}

// withOwnPeer is a stats handler that sees a connection's real AuthInfo, though no call has come yet.
type withOwnPeer struct{ stats.Handler }

func (h withOwnPeer) TagConn(ctx context.Context, info *stats.ConnTagInfo) context.Context {
	client := http2ClientOf(ctx)
	ctx = context.WithValue(ctx, http2ClientKey{}, client)
	ctx = peer.NewContext(ctx, &peer.Peer{Addr: info.RemoteAddr, LocalAddr: info.LocalAddr, AuthInfo: client.auth})
	return h.Handler.TagConn(ctx, info)
}

// admitCall sees each call over HTTP/2 before grpc-go reads its request. A client is admitted at its
// first call, since only a call brings its name, and can tell it why it is refused.
func (s *Server) admitCall(ctx context.Context, call *tap.Info) (_ context.Context, err error) {
	client := http2ClientOf(ctx)
	if client.admitted == nil {
		name := nameIn(call.Header)
		if client.admitted, err = s.identify(client.conn, client.auth, name); err != nil {
			s.cfg.Link.Logger.Warn("grpclink: refused", slog.String("peer", name), slog.Any("addr", client.conn.RemoteAddr()), slog.Any("cause", err))
			return ctx, status.Errorf(codes.Unavailable, "grpclink: refused: %v", err)
		}
	}
	from := *client.admitted
	ctx = peer.NewContext(ctx, &from)
	_, err = s.findMethod(ctx, call.FullMethodName)
	return ctx, err
}

const (
	// namePrefix begins the user agent of a client that has a Link.Name.
	namePrefix = "grpclink-name/"
	// maxName is link's limit.
	maxName = 256
)

// nameIn is empty for a client that has given none.
func nameIn(md metadata.MD) string {
	product, _, _ := strings.Cut(strings.Join(md["user-agent"], " "), " ")
	escaped, given := strings.CutPrefix(product, namePrefix)
	name, err := url.QueryUnescape(escaped)
	if !given || err != nil || len(name) > maxName {
		return ""
	}
	return name
}
