#include "access.h"

#include <string.h>

typedef struct {
    uint64_t address;
    char key[1024];
} introduction;

static const ucp_request_param_t plain;

static ucs_status_t allocate(loop *l, access_memory *m)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .length     = l->size,
        .flags      = UCP_MEM_MAP_ALLOCATE,
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucs_status_t status = ucp_mem_map(l->context, &params, &m->handle);

    if (status == UCS_OK) {
        status = ucp_mem_query(m->handle, &attr);
    }
    if (status == UCS_OK) {
        m->local = memset(attr.address, 1, l->size);
    }
    return status;
}

/* The loop's own buffer may be too short, and a failed request may outlive the stack. */
static introduction letter;

static ucs_status_t send_key(loop *l, const access_memory *m)
{
    void *key;
    size_t size;
    ucs_status_t status = ucp_rkey_pack(l->context, m->handle, &key, &size);

    if (status != UCS_OK) {
        return status;
    }
    if (size <= sizeof(letter.key)) {
        letter.address = (uintptr_t)m->local;
        memcpy(letter.key, key, size);
        loop_finish(l, ucp_tag_send_nbx(l->ep, &letter, sizeof(letter), TAG_KEY, &plain));
    }
    ucp_rkey_buffer_release(key);
    return size <= sizeof(letter.key) ? l->status : UCS_ERR_BUFFER_TOO_SMALL;
}

static ucs_status_t receive_key(loop *l, access_memory *m)
{
    loop_finish(l, ucp_tag_recv_nbx(l->worker, &letter, sizeof(letter), TAG_KEY, (ucp_tag_t)-1, &plain));
    loop_finish(l, ucp_ep_flush_nbx(l->ep, &plain)); /* a key fits the lanes, which the wire-up may change */
    if (l->status != UCS_OK) {
        return l->status;
    }
    m->remote = letter.address;
    return ucp_ep_rkey_unpack(l->ep, letter.key, &m->key);
}

ucs_status_t access_open(loop *l, access_memory *m, bool starts)
{
    ucs_status_t status = allocate(l, m);

    if (status != UCS_OK) {
        return status;
    }
    return starts ? receive_key(l, m) : send_key(l, m);
}

static ucs_status_ptr_t start(loop *l, const access_memory *m, bool puts)
{
    return puts ? ucp_put_nbx(l->ep, m->local, l->size, m->remote, m->key, &plain) :
                  ucp_get_nbx(l->ep, m->local, l->size, m->remote, m->key, &plain);
}

/* It ends when all bytes are in place. The window is at most WINDOW. */
void access_run(loop *l, const access_memory *m, bool puts, long n, int window)
{
    ucs_status_ptr_t requests[WINDOW] = {0};

    for (long i = 0; i < n + window && l->status == UCS_OK; i++) {
        loop_finish(l, requests[i % window]);
        requests[i % window] = i < n ? start(l, m, puts) : NULL;
    }
    loop_finish(l, ucp_ep_flush_nbx(l->ep, &plain));
}

void access_close(loop *l, access_memory *m)
{
    if (m->key != NULL) {
        ucp_rkey_destroy(m->key);
    }
    if (m->handle != NULL) {
        ucp_mem_unmap(l->context, m->handle);
    }
}
