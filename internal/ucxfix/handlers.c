/* Each message names the handler that UCX calls with it. Here two fixes put handlers of their own
 * in front of some. UCX sets its handlers again whenever it starts or stops polling a transport. */
#include "fix.h"

static ucs_status_t wrap_set_handler(uct_iface_h iface, uint8_t id, uct_am_callback_t function, void *arg, uint32_t flags)
{
    fix_handler handler = {function, arg};

    if (function != NULL) {
        handler = fix_watch_fragments(iface, id, handler);
        handler = fix_watch_keepalives(iface, id, handler);
    }
    return uct_iface_set_am_handler(iface, id, handler.function, handler.arg, flags);
}

bool fix_handlers(void)
{
    static const fix_import imports[] = {{"uct_iface_set_am_handler", wrap_set_handler}, {NULL, NULL}};

    return fix_rebind(imports);
}
