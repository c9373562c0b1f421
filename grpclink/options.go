package grpclink

import (
	"cmp"
	"reflect"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"
)

// settings is what a call's options ask for before it starts.
type settings struct {
	coder
	subtype, authority string
	waitForReady       bool
	wantsHeader        bool
	credentials        credentials.PerRPCCredentials
}

func (s *settings) apply(options []grpc.CallOption) error {
	var forced codec
	var forcedName, compressor string
	for _, option := range options {
		switch o := option.(type) {
		case grpc.StaticMethodCallOption, grpc.EmptyCallOption, *grpc.EmptyCallOption:
		case grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption: // for report
		case grpc.MaxRetryRPCBufferSizeCallOption: // nothing is kept for retries
		case grpc.HeaderCallOption:
			s.wantsHeader = true
		case grpc.FailFastCallOption:
			s.waitForReady = !o.FailFast
		case grpc.MaxRecvMsgSizeCallOption:
			s.maxRecv = min(max(o.MaxRecvMsgSize, 0), maxMessage)
		case grpc.MaxSendMsgSizeCallOption:
			s.maxSend = o.MaxSendMsgSize
		case grpc.PerRPCCredsCallOption:
			s.credentials = o.Creds
		case grpc.AuthorityOverrideCallOption:
			s.authority = cmp.Or(o.Authority, s.authority)
		case grpc.CompressorCallOption:
			compressor = o.CompressorType
		case grpc.ContentSubtypeCallOption:
			s.subtype = o.ContentSubtype
		case grpc.ForceCodecV2CallOption:
			forced, forcedName = o.CodecV2, o.CodecV2.Name()
		case grpc.ForceCodecCallOption:
			forced, forcedName = sliceCodec{o.Codec}, o.Codec.Name()
		case grpc.CustomCodecCallOption:
			forced, forcedName = sliceCodec{o.Codec}, ""
		default:
			if !isForInterceptors(option) {
				return status.Errorf(codes.Internal, "grpclink: call option %T is not supported: leave it out", option)
			}
		}
	}
	if compressor != "" && compressor != encoding.Identity {
		return status.Errorf(codes.Internal, "grpclink: messages are never compressed: leave out grpc.UseCompressor(%q)", compressor)
	}
	if forced != nil {
		s.use(forced)
		s.subtype = cmp.Or(s.subtype, strings.ToLower(forcedName))
	} else if s.subtype != "" {
		s.use(registeredCodec(s.subtype))
	}
	if s.codec == nil {
		return status.Errorf(codes.Internal, "no codec registered for content-subtype %s", s.subtype)
	}
	return nil
}

// isForInterceptors is true of an option that embeds grpc.EmptyCallOption, which
// is how it says that it asks nothing of the transport.
func isForInterceptors(option grpc.CallOption) bool {
	value := reflect.Indirect(reflect.ValueOf(option))
	if value.Kind() != reflect.Struct {
		return false
	}
	field, found := value.Type().FieldByName("EmptyCallOption")
	return found && field.Anonymous
}
