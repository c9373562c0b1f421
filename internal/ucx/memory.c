/* Buffers come and go through libc, whose calls UCX hooks. After a raw system
 * call, its RDMA registration cache would go on using the old pages. */
#include "ucx.h"

#include <malloc.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

char *rx_map(size_t size)
{
    char *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (data == MAP_FAILED) {
        return NULL;
    }
    /* A small message must not commit a huge page. A large one takes a
     * fraction of the faults with them, and at most twice the memory. */
    madvise(data, size < HUGE_PAGE ? size : HUGE_PAGE, MADV_NOHUGEPAGE);
    if (size > HUGE_PAGE) {
        madvise(data + HUGE_PAGE, size - HUGE_PAGE, MADV_HUGEPAGE);
    }
    return data;
}

void rx_trim(char *data, size_t size)
{
    madvise(data, size, MADV_DONTNEED);
}

void rx_unmap(char *data, size_t size)
{
    munmap(data, size);
}

void rx_trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
