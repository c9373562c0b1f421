/* Puts to, or gets from, another process's memory, for a benchmark. After peer.h's arguments come "put" or
 * "get", how many may be unfinished, the size, the memory's start, and its key in hex. For each
 * count on standard input it runs so many, flushes, and writes a line. */
#include "peer.h"

enum { MOST_UNFINISHED = 32 };

int main(int argc, char **argv)
{
    const ucp_request_param_t plain = {0};
    int puts = strcmp(argv[4], "put") == 0, window = atoi(argv[5]);
    size_t size = strtoull(argv[6], NULL, 10);
    uint64_t remote             = strtoull(argv[7], NULL, 10);
    ucp_mem_attr_t local        = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .length     = size,
        .flags      = UCP_MEM_MAP_ALLOCATE,
    };
    unsigned char packed[1024];
    ucp_mem_h memory;
    ucp_rkey_h key;
    ucp_ep_h ep;

    start(UCP_FEATURE_TAG | UCP_FEATURE_RMA);
    ep = meet(argv);
    finish(ucp_ep_flush_nbx(ep, &plain), "flush"); /* a key fits the lanes, which the wire-up may change */
    for (size_t i = 0; i < sizeof(packed) && sscanf(argv[8] + 2 * i, "%2hhx", &packed[i]) == 1; i++) {
    }
    check(ucp_ep_rkey_unpack(ep, packed, &key), "unpack");
    check(ucp_mem_map(context, &params, &memory), "map");
    check(ucp_mem_query(memory, &local), "query");
    memset(local.address, 1, size);

    (void)idle; /* this program waits for its input instead */
    fcntl(STDIN_FILENO, F_SETFL, 0);
    for (long n; scanf("%ld", &n) == 1;) {
        ucs_status_ptr_t requests[MOST_UNFINISHED] = {0};

        for (long i = 0; i < n + window; i++) {
            finish(requests[i % window], "access");
            requests[i % window] = i >= n ? NULL :
                                   puts   ? ucp_put_nbx(ep, local.address, size, remote, key, &plain) :
                                            ucp_get_nbx(ep, local.address, size, remote, key, &plain);
        }
        finish(ucp_ep_flush_nbx(ep, &plain), "flush");
        printf("done\n");
        fflush(stdout);
    }
    return 0;
}
