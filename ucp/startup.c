/* Makes UCX a good guest before Go's runtime starts. */
#define _GNU_SOURCE
#include "ucx.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <ucs/debug/debug.h>

/* libucs takes SIGHUP and the fault signals when it is loaded, which defeats
 * nohup. Handing them back any later would remove Go's handlers instead. */
static void restore_signals(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        Dl_info owner;

        if (sigaction(number, NULL, &action) == 0 && dladdr(action.sa_handler, &owner) != 0 &&
            strstr(owner.dli_fname, "libucs.") != NULL) {
            ucs_debug_disable_signal(number);
        }
    }
}

__attribute__((constructor)) static void start(void)
{
    rx_log_install();
    restore_signals();
    rx_cloexec_install();
    rx_ucx113_install();
    rx_keepalive_install();
    rx_leak_install();
}
