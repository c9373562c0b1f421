/* Buffers come and go through libc, whose calls UCX hooks. After a raw system
 * call, its RDMA registration cache would go on using the old pages. */
#include "ucx.h"

#include <malloc.h>
#include <sys/mman.h>
#include <ucm/api/ucm.h>

#define HUGE_PAGE ((size_t)2 << 20)

char *rx_map(size_t size, bool one_buffer)
{
    size_t small = one_buffer && size > HUGE_PAGE ? HUGE_PAGE : size;
    char *data   = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (data == MAP_FAILED) {
        return NULL;
    }
    /* A small message must not commit a huge page. A large one takes a
     * fraction of the faults with them, and at most twice the memory. */
    madvise(data, small, MADV_NOHUGEPAGE);
    if (size > small) {
        madvise(data + small, size - small, MADV_HUGEPAGE);
    }
    return data;
}

void rx_trim(char *data, size_t size)
{
    madvise(data, size, MADV_DONTNEED);
}

/* At vm.max_map_count, the kernel refuses to cut a hole into a mapping. The pages can still go. */
void rx_unmap(char *data, size_t size)
{
    if (munmap(data, size) != 0) {
        rx_trim(data, size);
    }
}

void rx_trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static ucs_status_t pin(ucp_context_h context, void *address, size_t size, ucp_mem_h *pinned)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address    = address,
        .length     = size,
    };

    return ucp_mem_map(context, &params, pinned);
}

ucs_status_t rx_pin_briefly(ucp_context_h context, void *address, size_t size)
{
    ucp_mem_h pinned;
    ucs_status_t status = pin(context, address, size, &pinned);

    return status == UCS_OK ? ucp_mem_unmap(context, pinned) : status;
}

ucp_mem_h rx_pin(ucp_context_h context, uintptr_t address, size_t size)
{
    OWN_LOG;
    ucp_mem_h pinned;

    return pin(context, (void *)address, size, &pinned) == UCS_OK ? pinned : NULL;
}

/* After rx_forget, this frees the pages. UCX's cache may have put the forgetting
 * off until its next use, so it gets one. */
void rx_unpin(ucp_context_h context, ucp_mem_h pinned)
{
    OWN_LOG;
    static char any;

    ucp_mem_unmap(context, pinned);
    rx_pin_briefly(context, &any, sizeof(any));
}

/* Tells every cache in the process what libc's munmap would. */
void rx_forget(uintptr_t address, size_t size)
{
    OWN_LOG;

    ucm_vm_munmap((void *)address, size);
}
