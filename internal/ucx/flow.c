/* Flow control between ucxrx workers. UCX has none: a worker that progresses, for whatever reason,
 * takes in all that its senders send, and keeps what no receive has matched.
 *
 * After each RX_FLOW_STEP that it has sent, an endpoint asks its peer for more. The peer grants
 * that unless its backlog is full. While RX_FLOW_ASKS are unanswered, the endpoint holds its sends
 * back, in order. To their callers they are pending, like any that a busy transport has queued.
 *
 * The first send asks too, or senders that come and go would each add a window to a full backlog. */
#include "ucx.h"

/* The sender. */

void rx_flow_ask(rx_endpoint *ep)
{
    ep->flow.allowance = RX_FLOW_STEP;
    if (ep->flow.enabled && !ep->flow.unpaired && ep->ucp != NULL) {
        ep->flow.unanswered++;
        ep->worker->asked = true;
        ep->worker->news |= RX_NEWS_TRAFFIC;
        rx_notify(ep->worker, ep->ucp, RX_ASK);
    }
}

void rx_flow_hold(rx_endpoint *ep, rx_op *op)
{
    bool first = ep->flow.unopened && ep->flow.held.head == NULL;

    rx_enqueue(&ep->flow.held, op);
    if (first) {
        rx_notify(ep->worker, ep->ucp, RX_ASK);
    }
}

static rx_op *next_held(rx_endpoint *ep)
{
    rx_op *op = ep->flow.held.head;

    if (op != NULL) {
        ep->flow.held.head = op->next;
    }
    return op;
}

static void release_held(rx_endpoint *ep)
{
    while (!rx_flow_is_shut(ep) && ep->flow.held.head != NULL) {
        rx_send_held(ep, next_held(ep));
    }
}

/* Two of our endpoints can stand for one of UCX's: see rx_find_endpoint. The older may be the one that asked. */
void rx_flow_granted(rx_endpoint *ep)
{
    ucp_ep_h handle = ep->ucp;

    while (ep != NULL && (ep->ucp != handle || ep->flow.unanswered == 0)) {
        ep = ep->next;
    }
    if (ep != NULL) {
        ep->flow.unanswered = ep->flow.unopened ? 0 : ep->flow.unanswered - 1;
        ep->flow.unopened   = false;
        release_held(ep);
    }
}

/* The peer has closed the endpoint on which it would answer. In error mode NONE ours goes on, so it must not wait. */
void rx_flow_unpaired(rx_endpoint *ep)
{
    ep->flow.unpaired   = true;
    ep->flow.unanswered = 0;
    release_held(ep);
}

void rx_flow_cancel_held(rx_endpoint *ep)
{
    for (rx_op *op; (op = next_held(ep)) != NULL;) {
        rx_send_ended(op, UCS_ERR_CANCELED);
    }
}

/* The receiver. */

void rx_flow_asked(rx_endpoint *ep)
{
    if (ep->flow.owed++ == 0) {
        ep->flow.next_asker = ep->worker->askers;
        ep->worker->askers  = ep;
    }
}

void rx_flow_forget_asker(rx_endpoint *ep)
{
    rx_endpoint **link = &ep->worker->askers;

    if (ep->flow.owed == 0) {
        return;
    }
    while (*link != ep) {
        link = &(*link)->flow.next_asker;
    }
    *link         = ep->flow.next_asker;
    ep->flow.owed = 0;
}

/* This stands in for the count where backlog.c is off or cannot read UCX's list. While a message
 * waits for a slot, so may all that was granted since none did. It misses what no queue would take. */
static size_t guess_backlog(rx_worker *w)
{
    for (const rx_queue *q = w->queues; q != NULL; q = q->next) {
        if (q->blocked) {
            return w->granted;
        }
    }
    w->granted = 0;
    return 0;
}

static bool backlog_is_full(rx_worker *w)
{
    size_t active = w->inbox != NULL ? w->inbox->bytes : 0;

    fix_backlog_count(&w->backlog, w->ucp);
    return active + (w->backlog.readable ? w->backlog.bytes : guess_backlog(w)) >= w->max_backlog;
}

/* Follows progress, and gives the number of grants. Once there is room, every asker gets its own. */
unsigned rx_flow_answer(rx_worker *w)
{
    unsigned grants = 0;

    for (; w->askers != NULL && !backlog_is_full(w); grants++) {
        rx_endpoint *ep = w->askers;

        if (--ep->flow.owed == 0) {
            w->askers = ep->flow.next_asker;
        }
        w->granted += RX_FLOW_STEP;
        rx_notify(w, ep->ucp, RX_GRANT); /* ep may fail and be freed in here */
    }
    return grants;
}
