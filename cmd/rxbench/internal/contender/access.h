#include "loop.h"

/* The memory of a loop's puts and gets. */
typedef struct {
    ucp_mem_h handle;
    void *local;
    uint64_t remote;
    ucp_rkey_h key; /* only at the end that starts them */
} access_memory;

ucs_status_t access_open(loop *l, access_memory *m, bool starts);
void access_run(loop *l, const access_memory *m, bool puts, long n, int window);
void access_close(loop *l, access_memory *m);
