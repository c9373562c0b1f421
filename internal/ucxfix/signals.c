/* The one fix that runs when the program is loaded, and the switch for all. */
#define _GNU_SOURCE
#include "fix.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucs/debug/debug.h>

static bool handed_back;

int fix_switch(void)
{
#ifdef UCXRX_NO_FIXES
    return FIX_OFF;
#endif
    static const char *const words[] = {"y", "n", "yes", "no", "on", "off", "true", "false", "1", "0"};
    char word[8];

    if (sscanf(getenv("UCXRX_FIXES") ?: "", "%7s", word) != 1) {
        return FIX_ON;
    }
    for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++) {
        if (strcasecmp(word, words[i]) == 0) {
            return i % 2 == 0 ? FIX_ON : FIX_OFF;
        }
    }
    return FIX_UNCLEAR;
}

/* libucs takes SIGHUP and the fault signals when it is loaded, which defeats
 * nohup. Handing them back any later would remove Go's handlers instead. */
__attribute__((constructor)) static void hand_back_signals(void)
{
    handed_back = fix_switch() != FIX_OFF && fix_is_loaded("libucs.so.0");
    for (int number = 1; handed_back && number < NSIG; number++) {
        struct sigaction action;
        Dl_info owner;

        if (sigaction(number, NULL, &action) == 0 && dladdr(action.sa_handler, &owner) != 0 &&
            strstr(owner.dli_fname, "libucs.") != NULL) {
            ucs_debug_disable_signal(number);
        }
    }
}

bool fix_signals(void)
{
    return handed_back;
}
