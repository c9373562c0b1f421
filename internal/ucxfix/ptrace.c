/* Many hosts let only a process's ancestors trace it (Yama's ptrace_scope 1). UCX's cma
 * transport, which copies between processes, lifts that for the whole process as soon as
 * a context is made. Here that request fails, and on such a host UCX does without cma. */
#include "fix.h"

#include <errno.h>
#include <sys/prctl.h>

static int wrap_prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d)
{
    if (option == PR_SET_PTRACER) {
        errno = EPERM;
        return -1;
    }
    return prctl(option, a, b, c, d);
}

bool fix_has_cma(void)
{
    return fix_is_loaded("libuct_cma.so.0");
}

bool fix_ptrace(void)
{
    static const fix_import imports[] = {{"prctl", wrap_prctl}, {NULL, NULL}};

    return fix_rebind(imports);
}
