/* What the C peers share. They are plain UCX programs, which begin with the arguments
 *
 *   address|dial|listen none|peer HEX_ADDRESS|PORT|-
 *
 * With "address" they print their own in hex; with "listen", their port. They exit
 * when stdin ends. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define LIFETIME_SECONDS 600

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_conn_request_h client;

static void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        fprintf(stderr, "C peer: %s: %s\n", what, ucs_status_string(status));
        exit(1);
    }
}

static void progress(void)
{
    if (ucp_worker_progress(worker) == 0) {
        sched_yield();
    }
}

static void finish(ucs_status_ptr_t request, const char *what)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request), what);
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        progress();
    }
    check(ucp_request_check_status(request), what);
    ucp_request_free(request);
}

static void on_client(ucp_conn_request_h request, void *unused)
{
    client = request;
}

static void on_failure(void *unused, ucp_ep_h ep, ucs_status_t status)
{
}

static void by_address(ucp_ep_params_t *params, const char *hex)
{
    static unsigned char theirs[4096];
    ucp_address_t *ours;
    size_t size;

    for (size_t i = 0; i < sizeof(theirs) && hex[2 * i] != '\0'; i++) {
        sscanf(hex + 2 * i, "%2hhx", &theirs[i]);
    }
    check(ucp_worker_get_address(worker, &ours, &size), "address");
    for (size_t i = 0; i < size; i++) {
        printf("%02x", ((unsigned char *)ours)[i]);
    }
    params->field_mask |= UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params->address = (ucp_address_t *)theirs;
    puts("");
}

static void by_listening(ucp_ep_params_t *params)
{
    ucp_listener_params_t listen = {
        .field_mask   = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr     = params->sockaddr,
        .conn_handler = {on_client, NULL},
    };
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    ucp_listener_h listener;

    check(ucp_listener_create(worker, &listen, &listener), "listen");
    check(ucp_listener_query(listener, &attr), "query");
    printf("%d\n", ntohs(((struct sockaddr_in *)&attr.sockaddr)->sin_port));
    while (client == NULL) {
        progress();
    }
    params->field_mask |= UCP_EP_PARAM_FIELD_CONN_REQUEST;
    params->conn_request = client;
}

static void start(uint64_t features)
{
    ucp_params_t wanted        = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features | UCP_FEATURE_WAKEUP};
    ucp_worker_params_t single = {0};

    alarm(LIFETIME_SECONDS);
    setlinebuf(stdout);
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    check(ucp_init(&wanted, NULL, &context), "init");
    check(ucp_worker_create(context, &single, &worker), "worker");
}

static ucp_ep_h meet(char **argv)
{
    struct sockaddr_in host = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ucp_ep_params_t params  = {
        .field_mask  = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .err_mode    = strcmp(argv[2], "peer") == 0 ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE,
        .err_handler = {on_failure, NULL},
        .sockaddr    = {(struct sockaddr *)&host, sizeof(host)},
    };
    ucp_ep_h ep;

    if (strcmp(argv[1], "address") == 0) {
        by_address(&params, argv[3]);
    } else if (strcmp(argv[1], "listen") == 0) {
        by_listening(&params);
    } else {
        host.sin_port = htons(atoi(argv[3]));
        params.field_mask |= UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS;
        params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
    }
    check(ucp_ep_create(worker, &params, &ep), "endpoint");
    return ep;
}

/* Makes progress once. A byte on stdin stops the process, between two calls of UCX. */
static void idle(void)
{
    char byte;
    ssize_t n = read(STDIN_FILENO, &byte, 1);

    if (n == 0) {
        _exit(0);
    }
    if (n == 1) {
        puts("stopped");
        pause();
    }
    progress();
}
