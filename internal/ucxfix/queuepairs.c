/* UCX frees a closed endpoint's queue pair once the device reports that it has flushed it.
 * The soft-RoCE of Linux 6.1 never does, so each would keep its 220 KiB until its worker closes.
 * That device is software, which stops using a queue pair when it is destroyed. So here the
 * report is made up, and any that the kernel sends is dropped, since UCX aborts on a second. */
#define _GNU_SOURCE
#include "fix.h"

#include <dlfcn.h>
#include <stdint.h>

#define VERBS_MODULE     "libuct_ib.so.0"
#define LAST_WQE_REACHED 16 /* IBV_EVENT_QP_LAST_WQE_REACHED */
#define SOFT_ROCE_VENDOR 0xffffff

/* These are the beginnings of UCX's types. */
typedef struct {
    void *verbs;
    char firmware[64];
    uint64_t guids_and_sizes[4];
    uint32_t vendor;
} device;

typedef struct {
    int type;
    union {
        uint32_t number;
        void *cookie;
    };
} event;

static ucs_status_t (*await_event)(device *, int type, uint32_t number, void *waiter);
static void (*handle_event)(device *, event *);

static bool is_made_up(const device *dev, int type)
{
    return type == LAST_WQE_REACHED && dev->vendor == SOFT_ROCE_VENDOR;
}

static void wrap_handle_event(device *dev, event *e)
{
    if (!is_made_up(dev, e->type)) {
        handle_event(dev, e);
    }
}

static ucs_status_t wrap_await_event(device *dev, int type, uint32_t number, void *waiter)
{
    ucs_status_t status = await_event(dev, type, number, waiter);

    if (status == UCS_OK && is_made_up(dev, type)) {
        handle_event(dev, &(event){.type = type, .number = number});
    }
    return status;
}

bool fix_has_verbs(void)
{
    return fix_is_loaded(VERBS_MODULE);
}

bool fix_queue_pairs(void)
{
    static const fix_import imports[] = {
        {"uct_ib_device_async_event_wait", wrap_await_event, &await_event},
        {"uct_ib_handle_async_event", wrap_handle_event, &handle_event},
        {NULL, NULL},
    };
    void *module = dlopen(VERBS_MODULE, RTLD_LAZY | RTLD_NOLOAD); /* it is never closed */

    return fix_rebind_in(module, imports);
}
