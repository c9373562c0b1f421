/* Remote keys: those that this process gives out, and those that it uses. */
#include "ucx.h"

#include <string.h>

/* With address 0, UCX allocates the memory, where it can in a shared segment. */
ucs_status_t rx_expose(ucp_context_h context, uintptr_t address, size_t size, ucp_mem_h *memory, char **data, rx_log *log)
{
    CAPTURE_LOG(log);
    ucp_mem_attr_t attr         = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address    = (void *)address,
        .length     = size,
        .flags      = address == 0 ? UCP_MEM_MAP_ALLOCATE : 0,
    };
    ucs_status_t status = ucp_mem_map(context, &params, memory);

    if (status == UCS_OK && address == 0) {
        ucp_mem_query(*memory, &attr); /* cannot fail */
        *data = attr.address;
    }
    return status;
}

ucs_status_t rx_key_pack(ucp_context_h context, ucp_mem_h memory, char *key, size_t *size)
{
    OWN_LOG;
    size_t room = *size;
    void *packed;
    ucs_status_t status = ucp_rkey_pack(context, memory, &packed, size);

    if (status != UCS_OK) {
        return status;
    }
    memcpy(key, packed, *size < room ? *size : room);
    ucp_rkey_buffer_release(packed);
    return *size <= room ? UCS_OK : UCS_ERR_EXCEEDS_LIMIT;
}

void rx_unexpose(ucp_context_h context, ucp_mem_h memory)
{
    OWN_LOG;

    ucp_mem_unmap(context, memory);
}

ucs_status_t rx_key_unpack(rx_endpoint *ep, const char *packed, ucp_rkey_h *key, rx_log *log)
{
    CAPTURE_LOG(log);

    return ep->ucp != NULL ? ucp_ep_rkey_unpack(ep->ucp, packed, key) : (ucs_status_t)ep->failure;
}

bool rx_key_is_mapped(ucp_rkey_h key, uint64_t remote)
{
    OWN_LOG;
    void *local;

    return ucp_rkey_ptr(key, remote, &local) == UCS_OK;
}

void rx_key_destroy(ucp_rkey_h key)
{
    OWN_LOG;

    ucp_rkey_destroy(key);
}
