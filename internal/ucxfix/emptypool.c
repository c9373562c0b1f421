/* A shared-memory transport that could not grow its pool of buffers has no spare
 * one, and destroying it gives that null pointer back to the pool. */
#include "fix.h"

void ucs_mpool_put(void *element); /* not in every release's headers */

static void wrap_put(void *element)
{
    if (element != NULL) {
        ucs_mpool_put(element);
    }
}

bool fix_empty_pool(void)
{
    static const fix_import imports[] = {{"ucs_mpool_put", wrap_put}, {NULL, NULL}};

    return fix_rebind(imports);
}
