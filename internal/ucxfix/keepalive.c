/* A wire-up that finds the peer gone leaves lanes unmade, and the endpoint's
 * failure for later. A keepalive in between would follow the null lane. */
#include "fix.h"

#include <uct/api/uct.h>

static ucs_status_t (*keep_alive)(ucp_ep_h, uct_ep_h, uint8_t);

static ucs_status_t wrap_keep_alive(ucp_ep_h ep, uct_ep_h lane, uint8_t resource)
{
    return lane == NULL ? UCS_OK : keep_alive(ep, lane, resource);
}

bool fix_keepalive(void)
{
    static const fix_import imports[] = {{"ucp_ep_do_uct_ep_am_keepalive", wrap_keep_alive, &keep_alive}, {NULL, NULL}};

    return fix_rebind(imports);
}
