/* Takes the log of our calls away from stdout. UCX logs from its own thread and
 * under our locks, so records go through a pipe and never call into Go. */
#include "ucx.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>
#include <unistd.h>

THREAD_LOCAL rx_log *rx_log_current;
THREAD_LOCAL bool rx_log_starved;
rx_log rx_log_plain, rx_log_expected;
bool rx_log_takes_all;

static pthread_mutex_t pipe_lock = PTHREAD_MUTEX_INITIALIZER;
static int pipe_fd               = -1;
static unsigned dropped;
static bool has_file; /* the user has told UCX where to write, too */
static ucs_log_level_t users_level;

void rx_log_to(int fd)
{
    pthread_mutex_lock(&pipe_lock);
    pipe_fd = fd;
    pthread_mutex_unlock(&pipe_lock);
}

/* A record is "level dropped file:line text\0", small enough to be written whole or not at all. */
static void forward(ucs_log_level_t level, const char *file, unsigned line, const char *text)
{
    char record[PIPE_BUF];
    int length;

    pthread_mutex_lock(&pipe_lock);
    if (pipe_fd >= 0) {
        length  = snprintf(record, sizeof(record), "%d %u %.200s:%u %s", level, dropped, file, line, text);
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

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static void keep(rx_log *log, ucs_log_level_t level, const char *file, int error, const char *text)
{
    size_t used = strlen(log->text);

    snprintf(log->text + used, sizeof(log->text) - used, "%s%.400s", used != 0 ? "; " : "", text);
    if (level <= UCS_LOG_LEVEL_ERROR && log->file[0] == '\0') {
        snprintf(log->file, sizeof(log->file), "%s", file);
        log->error = error;
    }
}

/* Two of UCX's complaints are part of normal life. Names of settings are checked
 * beforehand, so "invalid" only means that a transport is not in use. And UCX
 * answers a peer whose shared memory has gone; its endpoint reports any loss. */
static bool is_routine(const char *file, int error, const char *format)
{
    bool gone     = error == EINVAL || error == EIDRM || error == ENOENT;
    bool attaches = starts_with(file, "mm_") && !starts_with(file, "mm_iface");

    return starts_with(format, "invalid configuration") || (attaches && gone);
}

static ucs_log_func_rc_t on_log(const char *path, unsigned line, const char *function,
                                ucs_log_level_t level, const ucs_log_component_config_t *component,
                                const char *format, va_list args)
{
    int error        = errno;
    rx_log *log      = rx_log_current;
    bool wanted      = level <= users_level || level > UCS_LOG_LEVEL_WARN || component != &ucs_global_opts.log_component;
    bool keeps       = log != NULL && log != &rx_log_plain && log != &rx_log_expected;
    const char *file = strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
    char text[PIPE_BUF / 2];
    va_list copy;

    if (log == NULL && !rx_log_takes_all && !(pipe_fd >= 0 && on_background_thread())) {
        errno = error;
        return wanted ? UCS_LOG_FUNC_RC_CONTINUE : UCS_LOG_FUNC_RC_STOP;
    }
    va_copy(copy, args);
    vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);
    if (keeps && level <= UCS_LOG_LEVEL_WARN && !starts_with(format, "invalid configuration")) {
        keep(log, level, file, error, text);
    }
    rx_log_starved |= level <= UCS_LOG_LEVEL_ERROR && strcmp(function, "ucs_mpool_grow") == 0;
    if (wanted) {
        forward(log == &rx_log_expected || is_routine(file, error, format) ? UCS_LOG_LEVEL_DEBUG : level, file, line, text);
    }
    errno = error;
    return wanted && has_file ? UCS_LOG_FUNC_RC_CONTINUE : UCS_LOG_FUNC_RC_STOP;
}

/* Some failures show only in the log, so UCX must make its warnings even if the
 * user wants none. The handler then drops them, for all of UCX's users. */
void rx_log_install(void)
{
    const char *file = getenv("UCX_LOG_FILE");

    has_file    = file != NULL && file[0] != '\0';
    users_level = ucs_global_opts.log_component.log_level;
    ucs_log_push_handler(on_log);
    if (users_level < UCS_LOG_LEVEL_WARN) {
        ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_WARN;
    }
}
