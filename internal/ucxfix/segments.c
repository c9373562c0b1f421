/* UCX lets every member of the user's group read and write its System V shared memory.
 * That holds messages, and pointers that the receiver follows. Here it is the user's alone. */
#include "fix.h"

#include <sys/shm.h>
#include <sys/stat.h>

static int wrap_shmget(key_t key, size_t size, int flags)
{
    return shmget(key, size, flags & ~(S_IRWXG | S_IRWXO));
}

bool fix_private_segments(void)
{
    static const fix_import imports[] = {{"shmget", wrap_shmget}, {NULL, NULL}};

    return fix_rebind(imports);
}
