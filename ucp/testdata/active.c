/* Answers active messages, one at a time. Most ids are sent back as they are, and
 * each answer allows a reply. The last argument is "rma" or "plain". */
#include "peer.h"

enum {
    EAGER = 10, /* sent back by that protocol, whatever the size */
    RENDEZVOUS,
    REFUSE,   /* the handler returns an error */
    ALLOCATE, /* answered with a key to memory that UCX allocates */
    MAP,      /* the same, for memory from malloc */
    DUPLICATE /* the first half of the memory under the given key is copied to the second */
};

/* The header that goes with a key. A request for one has only the size. */
typedef struct {
    uint64_t start, size;
} extent;

static struct {
    int here;
    unsigned id;
    char header[16384];
    size_t header_size, size;
    void *data, *offer;
    ucp_ep_h sender;
} last;

static ucs_status_t on_message(void *id, const void *header, size_t header_size, void *data, size_t size,
                               const ucp_am_recv_param_t *param)
{
    if ((uintptr_t)id == REFUSE) {
        return UCS_ERR_REJECTED;
    }
    check(last.here ? UCS_ERR_BUSY : UCS_OK, "a second message");
    last.here        = 1;
    last.id          = (uintptr_t)id;
    last.header_size = header_size;
    last.size        = size;
    last.data        = malloc(size + 1);
    last.offer       = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV ? data : NULL;
    last.sender      = param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP ? param->reply_ep : NULL;
    memcpy(last.header, header, header_size);
    if (last.offer != NULL) {
        return UCS_INPROGRESS;
    }
    memcpy(last.data, data, size);
    return UCS_OK;
}

static void handle(uintptr_t id)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id         = id,
        .cb         = on_message,
        .arg        = (void *)id,
    };

    check(ucp_worker_set_am_recv_handler(worker, &param), "handler");
}

static void answer(ucp_ep_h ep, const void *header, size_t header_size, const void *data, size_t size)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_REPLY};

    param.flags |= last.id == EAGER ? UCP_AM_SEND_FLAG_EAGER : last.id == RENDEZVOUS ? UCP_AM_SEND_FLAG_RNDV : 0;
    last.here = 0;
    finish(ucp_am_send_nbx(ep, last.id, header, header_size, data, size, &param), "send");
}

static void expose(ucp_ep_h ep, extent e)
{
    ucp_mem_attr_t attr         = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address    = last.id == MAP ? malloc(e.size) : NULL,
        .length     = e.size,
        .flags      = last.id == MAP ? 0 : UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_h memory;
    size_t size;
    void *key;

    check(ucp_mem_map(context, &params, &memory), "map");
    check(ucp_mem_query(memory, &attr), "query");
    check(ucp_rkey_pack(context, memory, &key, &size), "pack");
    e.start = (uintptr_t)attr.address;
    answer(ep, &e, sizeof(e), key, size);
}

static void duplicate(ucp_ep_h ep, extent e, const void *packed)
{
    ucp_request_param_t plain = {0};
    size_t half               = e.size / 2;
    char *copy                = malloc(half);
    ucp_rkey_h key;

    check(ucp_ep_rkey_unpack(ep, packed, &key), "unpack");
    finish(ucp_get_nbx(ep, copy, half, e.start, key, &plain), "get");
    finish(ucp_put_nbx(ep, copy, half, e.start + half, key, &plain), "put");
    finish(ucp_ep_flush_nbx(ep, &plain), "flush");
    ucp_rkey_destroy(key);
    free(copy);
    answer(ep, NULL, 0, NULL, 0);
}

int main(int argc, char **argv)
{
    ucp_request_param_t plain = {0};
    ucp_ep_h own;

    start(UCP_FEATURE_TAG | UCP_FEATURE_AM | (strcmp(argv[4], "rma") == 0 ? UCP_FEATURE_RMA : 0));
    for (unsigned id = 0; id <= DUPLICATE; id++) {
        handle(id);
    }
    handle(UINT16_MAX);
    own = meet(argv);
    for (;;) {
        ucp_ep_h ep;
        void *data;
        extent e;

        while (!last.here) {
            idle();
        }
        ep   = last.sender != NULL ? last.sender : own;
        data = last.data;
        memcpy(&e, last.header, sizeof(e));
        if (last.offer != NULL) {
            finish(ucp_am_recv_data_nbx(worker, last.offer, data, last.size, &plain), "fetch");
        }
        if (last.id == ALLOCATE || last.id == MAP) {
            expose(ep, e);
        } else if (last.id == DUPLICATE) {
            duplicate(ep, e, data);
        } else {
            answer(ep, last.header, last.header_size, data, last.size);
        }
        free(data);
    }
}
