#include <stdbool.h>
#include <ucp/api/ucp.h>

enum { TAG_DATA = 1, TAG_SIGNAL };
enum { WINDOW = 32 };
#define WRONG_BYTES UCS_ERR_LAST /* no call of UCX fails with it */

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_size;
    ucp_ep_h ep;
    unsigned char *in, *out; /* out has a slot for each send of a window */
    size_t size;
    bool validate; /* as in harness.Pass */
    long sent, received;
    volatile bool cancelled; /* by another thread */
    ucs_status_t status; /* the first failure; every later step does nothing */
} loop;

ucs_status_t loop_open(loop *l, size_t size);
ucs_status_t loop_connect(loop *l, const void *address);
void loop_ping_pong(loop *l, bool pings, long n);
void loop_pour(loop *l, long n, int window);
ucs_status_t loop_send(loop *l);
ucs_status_t loop_drain(loop *l, long n);
ucs_status_t loop_part(loop *l, bool received_last);
void loop_close(loop *l);
