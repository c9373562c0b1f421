// Package otheruser uses UCX from C of its own, as an MPI library in the same process would.
package otheruser

/*
#cgo pkg-config: ucx
#cgo CFLAGS: -Wall

#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

// UCP tells which devices its settings leave only in print.
static ucs_status_t describe(char **text)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    size_t size;
    FILE *stream = open_memstream(text, &size);
    ucp_context_h context;
    ucs_status_t status;

    if (stream == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    if ((status = ucp_init(&params, NULL, &context)) == UCS_OK) {
        ucp_context_print_info(context, stream);
        ucp_cleanup(context);
    }
    fclose(stream);
    return status;
}
*/
import "C"

import (
	"fmt"
	"unsafe"
)

// DescribeContext is UCX's account of a context made from the environment.
func DescribeContext() (string, error) {
	var text *C.char
	status := C.describe(&text)
	defer C.free(unsafe.Pointer(text))
	if status != C.UCS_OK {
		return "", fmt.Errorf("list UCX's transports: %s", C.GoString(C.ucs_status_string(status)))
	}
	return C.GoString(text), nil
}
