/* A TCP connection whose request is still on its way points at the listener,
 * and UCX follows that pointer even after it has destroyed the listener. So
 * what it frees then is kept until the worker goes. */
#include "fix.h"

#include <stdlib.h>

void ucs_free(void *memory); /* not in every release's headers */

static __thread fix_kept *keeping;

static void wrap_free(void *memory)
{
    if (keeping != NULL && keeping->count < sizeof(keeping->blocks) / sizeof(void *)) {
        keeping->blocks[keeping->count++] = memory;
    } else {
        ucs_free(memory);
    }
}

bool fix_listener(void)
{
    static const fix_import imports[] = {{"ucs_free", wrap_free}, {"ucs_class_free", wrap_free}, {NULL, NULL}};

    return fix_rebind(imports);
}

void fix_keep_freed(fix_kept *kept)
{
    keeping = kept;
}

void fix_free_kept(fix_kept *kept)
{
    while (kept->count != 0) {
        ucs_free(kept->blocks[--kept->count]);
    }
}
