package grpclink

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// mayUse reports whether a connection is secure enough for the call's credentials, and vouches
// for its authority. If not, the call goes over HTTP/2, where grpc-go decides.
func (c *clientCall) mayUse(via *fastConn) bool {
	needsPrivacy := func(creds credentials.PerRPCCredentials) bool {
		return creds != nil && creds.RequireTransportSecurity()
	}
	if !via.private && (needsPrivacy(c.credentials) || slices.ContainsFunc(c.conn.cfg.PerRPCCredentials, needsPrivacy)) {
		return false
	}
	authority := c.overriddenAuthority()
	if authority == "" {
		return true
	}
	validator, ok := via.peer.AuthInfo.(credentials.AuthorityValidator)
	return ok && validator.ValidateAuthority(authority) == nil
}

// overriddenAuthority is that of an option or else of the balancer, or empty.
func (c *clientCall) overriddenAuthority() string {
	if given := c.picked.Metadata[":authority"]; c.authority == "" && len(given) > 0 {
		return given[0]
	}
	return c.authority
}

// withCredentials puts the metadata of the connection's credentials, and then of the call's, before md.
func (c *clientCall) withCredentials(md metadata.MD, authority string) (metadata.MD, error) {
	ofConn := c.conn.cfg.PerRPCCredentials
	if c.credentials == nil && len(ofConn) == 0 {
		return md, nil
	}
	ctx := peer.NewContext(c.attemptContext(), c.via.describe())
	ctx = credentials.NewContextWithRequestInfo(ctx, credentials.RequestInfo{Method: c.method, AuthInfo: c.via.peer.AuthInfo})
	service := c.method[:max(strings.LastIndex(c.method, "/"), 0)]
	audience := "https://" + strings.TrimSuffix(authority, ":443") + service
	connMD, callMD := metadata.MD{}, metadata.MD{}
	for _, creds := range ofConn {
		entries, err := creds.GetRequestMetadata(ctx, audience)
		if err != nil {
			return nil, credentialsStatus(err, codes.Unauthenticated)
		}
		maps.Copy(connMD, metadata.New(entries))
	}
	if c.credentials != nil {
		entries, err := c.credentials.GetRequestMetadata(ctx, audience)
		if err != nil {
			return nil, credentialsStatus(err, codes.Internal)
		}
		callMD = metadata.New(entries)
	}
	return metadata.Join(connMD, callMD, md), nil
}

// credentialsStatus takes the code for an error that has none.
func credentialsStatus(err error, code codes.Code) error {
	if _, isStatus := status.FromError(err); isStatus {
		return withAllowedCode(err, "the call's credentials")
	}
	return status.Errorf(code, "grpclink: the call's credentials failed: %v", err)
}
