package grpclink

import (
	"cmp"
	"reflect"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
)

// settings is what a call's options, and then its service config, ask for before it starts.
type settings struct {
	coder
	subtype, authority string
	waitForReady       bool
	waitIsSet          bool // by an option, which the service config does not override
	wantsHeader        bool
	credentials        credentials.PerRPCCredentials
}

// unset stands for a limit that no option has given.
const unset = -1

// apply reports false if the fast path cannot honour the options. That includes faulty ones, which grpc-go then refuses.
func (s *settings) apply(options []grpc.CallOption) (honoured bool) {
	var forced codec
	var forcedName, compressor string
	honoured = true
	for _, option := range options {
		switch o := option.(type) {
		case grpc.StaticMethodCallOption, grpc.EmptyCallOption, *grpc.EmptyCallOption:
		case grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption, onPath: // they report
		case grpc.MaxRetryRPCBufferSizeCallOption: // a call with a retry policy goes over HTTP/2
		case grpc.HeaderCallOption:
			s.wantsHeader = true
		case grpc.FailFastCallOption:
			s.waitForReady, s.waitIsSet = !o.FailFast, true
		case grpc.MaxRecvMsgSizeCallOption:
			s.maxRecv = min(max(o.MaxRecvMsgSize, 0), maxMessage)
		case grpc.MaxSendMsgSizeCallOption:
			s.maxSend = max(o.MaxSendMsgSize, 0)
		case grpc.PerRPCCredsCallOption:
			s.credentials = o.Creds
		case grpc.AuthorityOverrideCallOption:
			s.authority = o.Authority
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
		case useHTTP2:
			honoured = false
		default:
			honoured = honoured && isForInterceptors(option)
		}
	}
	if forced != nil {
		s.use(forced)
		s.subtype = cmp.Or(s.subtype, strings.ToLower(forcedName))
	} else if s.subtype != "" {
		s.use(registeredCodec(s.subtype))
	}
	return honoured && s.codec != nil && (compressor == "" || compressor == encoding.Identity)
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

// strictest is the lower of an option's limit and a service config's, or otherwise if there is neither.
func strictest(option int, config *int, otherwise int) int {
	switch {
	case option == unset && config == nil:
		return otherwise
	case config == nil:
		return option
	case option == unset:
		option = maxMessage
	}
	return max(min(option, *config), 0)
}
