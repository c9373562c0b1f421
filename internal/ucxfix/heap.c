/* UCX tests its memory hooks while it makes a context. It calls brk(NULL), and stores the
 * answer as libc's end of the heap, without malloc's lock. If another thread has moved
 * that end meanwhile, malloc goes on to unmap memory that is in use. Here that call
 * reaches the hooks, and goes no further. */
#include "fix.h"

#include <ucm/api/ucm.h>

enum { BEFORE_THE_CALL = -1 }; /* a handler's priority */

/* UCX makes no call whose result is set. */
static void on_brk(ucm_event_type_t type, ucm_event_t *event, void *unused)
{
    if (event->brk.addr == NULL) {
        event->brk.result = 0;
    }
}

bool fix_heap(void)
{
    ucs_status_t status = ucm_set_event_handler(UCM_EVENT_BRK | UCM_EVENT_FLAG_NO_INSTALL, BEFORE_THE_CALL, on_brk, NULL);

    return status == UCS_OK || status == UCS_ERR_UNSUPPORTED; /* with MEM_EVENTS=n, UCX tests no hooks */
}
