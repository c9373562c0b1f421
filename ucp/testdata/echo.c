/* Sends back each tagged message. */
#include "peer.h"

int main(int argc, char **argv)
{
    ucp_request_param_t plain = {0};
    ucp_ep_h ep;

    start(UCP_FEATURE_TAG);
    ep = meet(argv);
    for (;;) {
        ucp_tag_recv_info_t info;
        ucp_tag_message_h message;
        void *data;

        while ((message = ucp_tag_probe_nb(worker, 0, 0, 1, &info)) == NULL) {
            idle();
        }
        data = malloc(info.length + 1);
        finish(ucp_tag_msg_recv_nbx(worker, data, info.length, message, &plain), "receive");
        finish(ucp_tag_send_nbx(ep, data, info.length, info.sender_tag, &plain), "send");
        free(data);
    }
}
