#include <stdbool.h>
#include <ucp/api/ucp.h>

enum { TAG_DATA = 1, TAG_SIGNAL, TAG_KEY };
enum { WINDOW = 32 };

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

ucs_status_t loop_open(loop *l, size_t size, bool rma);
ucs_status_t loop_connect(loop *l, const void *address);
void loop_finish(loop *l, ucs_status_ptr_t request);
void loop_ping_pong(loop *l, bool pings, long n);
void loop_pour(loop *l, long n);
ucs_status_t loop_send(loop *l, long n);
ucs_status_t loop_receive(loop *l, long n);
ucs_status_t loop_part(loop *l, bool received_last);
void loop_close(loop *l);
