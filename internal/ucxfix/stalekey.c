/* When a part of a remote key cannot be unpacked, as that of a shared segment which
 * has gone, UCX releases the parts that it never made. It passes over one that is
 * unreachable, so the wrapper says that, and leaves the failure for its caller. */
#include "fix.h"

#include <uct/api/uct.h>

static __thread bool unpacking;
static __thread ucs_status_t failure;

static ucs_status_t wrap_unpack(uct_component_h component, const void *packed, uct_rkey_bundle_t *key)
{
    ucs_status_t status = uct_rkey_unpack(component, packed, key);

    if (!unpacking || status == UCS_OK || status == UCS_ERR_UNREACHABLE) {
        return status;
    }
    failure = status;
    return UCS_ERR_UNREACHABLE;
}

void fix_begin_unpacking(void)
{
    unpacking = true;
    failure   = UCS_OK;
}

ucs_status_t fix_end_unpacking(void)
{
    unpacking = false;
    return failure;
}

bool fix_stale_key(void)
{
    static const fix_import imports[] = {{"uct_rkey_unpack", wrap_unpack}, {NULL, NULL}};

    return fix_rebind(imports);
}
