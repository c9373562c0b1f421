/* Takes the log of our calls away from stdout. UCX logs from its own thread and
 * under our locks, so records go through a pipe and never call into Go. */
#include "ucx.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <ucs/debug/log_def.h>
#include <unistd.h>

__thread rx_log *rx_log_current;
rx_log rx_log_plain, rx_log_expected;
bool rx_log_takes_all;

static pthread_mutex_t pipe_lock = PTHREAD_MUTEX_INITIALIZER;
static int pipe_fd               = -1;
static unsigned dropped;
static bool has_file; /* the user has told UCX where to write, too */

void rx_log_to(int fd)
{
    pthread_mutex_lock(&pipe_lock);
    pipe_fd = fd;
    pthread_mutex_unlock(&pipe_lock);
}

/* A record is "level dropped file:line text\0", small enough to be written whole or not at all. */
static void forward(ucs_log_level_t level, const char *file, unsigned line, const char *text)
{
    const char *slash = strrchr(file, '/');
    char record[PIPE_BUF];
    int length;

    pthread_mutex_lock(&pipe_lock);
    if (pipe_fd >= 0) {
        length  = snprintf(record, sizeof(record), "%d %u %.200s:%u %s", level, dropped,
                           slash != NULL ? slash + 1 : file, line, text);
        dropped = write(pipe_fd, record, length + 1) < 0 ? dropped + 1 : 0;
    }
    pthread_mutex_unlock(&pipe_lock);
}

/* All users of UCX share its one background thread, whose records name no owner. */
static bool on_background_thread(void)
{
    char name[16] = "";

    prctl(PR_GET_NAME, name);
    return strcmp(name, "async") == 0;
}

static ucs_log_func_rc_t on_log(const char *file, unsigned line, const char *function,
                                ucs_log_level_t level, const ucs_log_component_config_t *component,
                                const char *format, va_list args)
{
    rx_log *log = rx_log_current;
    char text[PIPE_BUF / 2];
    va_list copy;

    if (log == NULL && !rx_log_takes_all && !(pipe_fd >= 0 && on_background_thread())) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }
    va_copy(copy, args);
    vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);
    /* Names are checked beforehand, so "invalid" only means that a transport is not in use. */
    if (log == &rx_log_expected || strncmp(format, "invalid configuration", strlen("invalid configuration")) == 0) {
        level = UCS_LOG_LEVEL_DEBUG;
    }
    if (log != NULL && log != &rx_log_plain && level <= UCS_LOG_LEVEL_WARN) {
        size_t used = strlen(log->text);

        snprintf(log->text + used, sizeof(log->text) - used, "%s%.400s", used != 0 ? "; " : "", text);
    }
    forward(level, file, line, text);
    return has_file ? UCS_LOG_FUNC_RC_CONTINUE : UCS_LOG_FUNC_RC_STOP;
}

void rx_log_install(void)
{
    const char *file = getenv("UCX_LOG_FILE");

    has_file = file != NULL && file[0] != '\0';
    ucs_log_push_handler(on_log);
}
