/* An alias is 26 random bits and the worker's real port. Unlike a real address, it is the same
 * from everywhere, and no other worker has it, even behind NAT.
 *
 * UCX sees it within 224.0.0.0/4, which is for multicast, so no real TCP socket has it. Where both
 * ends of a connection could open it, UCX has the one with the lower address do so. Showing a peer
 * above or below all plain aliases makes that choice ours. */
#include "tcp.h"

#include <arpa/inet.h>
#include <string.h>

#define MULTICAST   0xe0000000u
#define RANDOM_BITS 26
#define RANDOM_MASK ((1u << RANDOM_BITS) - 1)

fix_alias fix_make_alias(uint32_t random, uint16_t port)
{
    return (fix_alias)(random & RANDOM_MASK) << 16 | port;
}

struct sockaddr_in fix_show_alias(fix_alias alias, fix_range range)
{
    uint32_t ip = MULTICAST | range << RANDOM_BITS | (alias >> 16 & RANDOM_MASK);

    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(alias), .sin_addr = {htonl(ip)}};
}

fix_device fix_show_device(fix_alias alias, fix_range range)
{
    return (fix_device){.family = AF_INET, .ip = fix_show_alias(alias, range).sin_addr};
}

/* Gives 0 for a real address. */
fix_alias fix_read_alias(const void *sockaddr, fix_range *range)
{
    struct sockaddr_in address;
    uint32_t ip;

    memcpy(&address, sockaddr, sizeof(address));
    ip = ntohl(address.sin_addr.s_addr);
    if (address.sin_family != AF_INET || !IN_MULTICAST(ip)) {
        return 0;
    }
    *range = (ip - MULTICAST) >> RANDOM_BITS;
    return fix_make_alias(ip, ntohs(address.sin_port));
}
