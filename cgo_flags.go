package ucxrx

// Every package that calls UCX imports this one, directly or not. So it is compiled
// first, and a UCX that is missing or too old gives one error.

/*
// Every version passes this comparison. It is there to be read: when UCX is
// missing, the go command prints these arguments and nothing else of ours.
#cgo pkg-config: "ucx != missing:install-libucx-dev"
#cgo LDFLAGS: -luct -lucs -lucm -ldl

#include <ucp/api/ucp.h>

#if UCP_API_VERSION < UCP_VERSION(1, 13)
#error "ucxrx needs UCX 1.13 or later: install a newer libucx-dev, or point PKG_CONFIG_PATH at one"
#endif
*/
import "C"
