package grpclink

import (
	"strings"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	// maxMetadata bounds a request's metadata, a header and a trailer, each.
	maxMetadata = 1 << 20
	// entryOverhead is counted for each value, as in HTTP/2.
	entryOverhead = 32

	userAgent  = "grpclink"
	detailsKey = "grpc-status-details-bin"
)

func entrySize(key, value string) int { return len(key) + len(value) + entryOverhead }

func metadataSize(md metadata.MD) (size int) {
	for key, values := range md {
		for _, value := range values {
			size += entrySize(key, value)
		}
	}
	return size
}

// isReserved is true of the keys that gRPC keeps for itself, and drops from a program's metadata.
func isReserved(key string) bool {
	switch key {
	case "", "content-type", "user-agent", "te", "grpc-encoding", "grpc-message", "grpc-message-type", "grpc-status", "grpc-timeout":
		return true
	}
	return key[0] == ':'
}

// checkMetadata is what grpc-go asks of metadata where it checks a sender's.
func checkMetadata(md metadata.MD) error {
	for key, values := range md {
		if key == "" || key[0] != ':' && strings.ContainsFunc(key, isBadInKey) {
			return status.Errorf(codes.Internal, "grpclink: metadata key %q is invalid: use a-z, 0-9, '-', '_' and '.'", key)
		}
		if strings.HasSuffix(key, "-bin") {
			continue
		}
		for _, value := range values {
			if strings.ContainsFunc(value, isBadInValue) {
				return status.Errorf(codes.Internal, "grpclink: a value of metadata key %q is not printable ASCII: end the key in -bin", key)
			}
		}
	}
	return nil
}

// fitsHTTP2 is what a receiver asks of metadata, on either path.
func fitsHTTP2(key, value string) bool {
	return httpguts.ValidHeaderFieldName(key) && key == strings.ToLower(key) &&
		(strings.HasSuffix(key, "-bin") || httpguts.ValidHeaderFieldValue(value))
}

func isBadInKey(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
}

func isBadInValue(r rune) bool { return r < ' ' || r > '~' }

// withContentType gives a copy of md with the entry that HTTP/2 would have added.
func withContentType(md metadata.MD, subtype string) metadata.MD {
	contentType := "application/grpc"
	if subtype != "" {
		contentType += "+" + subtype
	}
	md = md.Copy()
	md.Set("content-type", contentType)
	return md
}

// incomingMetadata is what a handler finds in its context.
func (o *opening) incomingMetadata() metadata.MD {
	md := withContentType(o.metadata, o.subtype)
	md.Set(":authority", o.authority)
	md.Set("user-agent", userAgent)
	return md
}

// headerFor and trailerFor are what a client's program sees.

func (e *ending) headerFor(subtype string) metadata.MD {
	if !e.hasHeader {
		return nil
	}
	return withContentType(e.header, subtype)
}

func (e *ending) trailerFor(subtype string) metadata.MD {
	if !e.hasHeader {
		return withContentType(e.trailer, subtype)
	}
	return e.trailer.Copy()
}
