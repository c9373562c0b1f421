#include <ucp/api/ucp.h>

enum { LOOP_WINDOW = 32 };

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_size;
    ucp_ep_h ep;
    char *in, *out;
    size_t size;
    time_t deadline;
    ucs_status_t status; /* the first failure; every later step does nothing */
} loop;

ucs_status_t loop_open(loop *l, size_t size);
ucs_status_t loop_connect(loop *l, const void *address);
ucs_status_t loop_run(loop *l, int hub, int stream, long n, int seconds);
void loop_close(loop *l);
