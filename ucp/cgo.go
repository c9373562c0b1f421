package ucp

// This is the only Go file that imports C, because linters see little in such
// files. It converts types and holds no logic.

/*
#cgo pkg-config: ucx
#cgo CFLAGS: -Wall -Wno-unused-variable

// The other hot calls take only heap pointers, and are faster without these.
#cgo noescape rx_send_batch
#cgo nocallback rx_send_batch

#include <stdlib.h>
#include <ucs/config/types.h>
#include "ucx.h"
*/
import "C"

import (
	"unsafe"

	_ "github.com/ucxrx/ucxrx" // link flags
)

type (
	cContext  = C.ucp_context_h
	cEndpoint = C.ucp_ep_h
	cWorker   = C.rx_worker
	cListener = C.rx_listener
	cQueue    = C.rx_queue
	cOp       = C.rx_op
	cBatched  = C.rx_batched
	cChar     = C.char
	cInt32    = C.int32_t
	cUint64   = C.uint64_t
	cSize     = C.size_t
)

const (
	statusOK          status = C.UCS_OK
	statusInProgress  status = C.UCS_INPROGRESS
	statusBusy        status = C.UCS_ERR_BUSY
	statusCanceled    status = C.UCS_ERR_CANCELED
	statusNoElem      status = C.UCS_ERR_NO_ELEM
	statusNoMemory    status = C.UCS_ERR_NO_MEMORY
	statusTruncated   status = C.UCS_ERR_MESSAGE_TRUNCATED
	statusUnreachable status = C.UCS_ERR_UNREACHABLE
	statusUnsupported status = C.UCS_ERR_UNSUPPORTED

	pollActive  = C.RX_ACTIVE
	pollStalled = C.RX_STALLED

	unfitNo   = C.RX_UNFIT_NO
	unfitNew  = C.RX_UNFIT_NEW
	unfitTold = C.RX_UNFIT_TOLD

	smallMax   = C.RX_SMALL_MAX
	batchBytes = C.RX_BATCH_BYTES

	logError = C.UCS_LOG_LEVEL_ERROR
	logWarn  = C.UCS_LOG_LEVEL_WARN
	logInfo  = C.UCS_LOG_LEVEL_INFO

	builtMajor = C.UCP_API_MAJOR
	builtMinor = C.UCP_API_MINOR
)

func cBool(b bool) C.int {
	if b {
		return 1
	}
	return 0
}

func cData(p []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(p))) }

// cText gives s a terminator, for the length of one call.
func cText(s string) *C.char { return cData([]byte(s + "\x00")) }

func goBytes(data *C.char, n int) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(data)), n) }

func opHandle(op *cOp) C.uintptr_t      { return C.uintptr_t(uintptr(unsafe.Pointer(op))) }
func epHandle(ep cEndpoint) C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(ep))) }

func cStatusText(s status) string { return C.GoString(C.ucs_status_string(C.ucs_status_t(s))) }

func cVersion() version {
	var major, minor, patch C.uint
	C.ucp_get_version(&major, &minor, &patch)
	return version{uint8(major), uint8(minor), uint8(patch)}
}

func cLogTo(fd int) { C.rx_log_to(C.int(fd)) }
func cLoadModules() { C.rx_load_modules() }

func cSettingCheck(name, value string) (string, status) {
	var text [512]C.char
	s := C.rx_setting_check(cText(name), cText(value), &text[0], C.size_t(len(text)))
	return C.GoString(&text[0]), status(s)
}

func cTransportSetting(transport, settings, name string) (string, status) {
	var text [64]C.char
	s := C.rx_transport_setting(cText(transport), cText(settings), cText(name), &text[0], C.size_t(len(text)))
	return C.GoString(&text[0]), status(s)
}

func cContextCreate(settings string) (c cContext, said string, s status) {
	var log C.rx_said
	s = status(C.rx_context_create(cText(settings), &c, &log))
	return c, C.GoString(&log.text[0]), s
}

func cContextDestroy(c cContext) { C.ucp_cleanup(c) }

func cMap(size int) ([]byte, error) {
	data, err := C.rx_map(C.size_t(size))
	if data == nil {
		return nil, err
	}
	return goBytes(data, size), nil
}

func cTrim(p []byte)  { C.rx_trim(cData(p), C.size_t(len(p))) }
func cUnmap(p []byte) { C.rx_unmap(cData(p), C.size_t(cap(p))) }

func cWorkerCreate(c cContext) (w *cWorker, fd int, said string, s status) {
	var log C.rx_said
	var efd C.int
	s = status(C.rx_worker_create(c, &w, &efd, &log))
	return w, int(efd), C.GoString(&log.text[0]), s
}

func cWorkerDestroy(w *cWorker) { C.rx_worker_destroy(w) }
func cArm(w *cWorker) status    { return status(C.ucp_worker_arm(w.ucp)) }
func cProgress(w *cWorker) int  { return int(C.ucp_worker_progress(w.ucp)) }

func cWorkerAddress(w *cWorker) ([]byte, status) {
	var address *C.ucp_address_t
	var size C.size_t
	if s := status(C.ucp_worker_get_address(w.ucp, &address, &size)); s != statusOK {
		return nil, s
	}
	defer C.ucp_worker_release_address(w.ucp, address)
	return C.GoBytes(unsafe.Pointer(address), C.int(size)), statusOK
}

func cPoll(w *cWorker, spinNanos int64, greedy bool, contended unsafe.Pointer) int {
	flag := (*C.int32_t)(contended)
	C.rx_poll(C.uintptr_t(uintptr(unsafe.Pointer(w))), C.int64_t(spinNanos), cBool(greedy), flag)
	return int(w.polled)
}

func cOpCreate(w *cWorker, id int) *cOp { return C.rx_op_create(w, C.int32_t(id)) }
func cOpDestroy(op *cOp)                { C.rx_op_destroy(op) }

func cQueueCreate() *cQueue    { return (*cQueue)(C.calloc(1, C.sizeof_rx_queue)) }
func cQueueDestroy(q *cQueue)  { C.free(unsafe.Pointer(q)) }
func cQueueWithdraw(q *cQueue) { C.rx_queue_withdraw(q) }
func cQueueUnlist(op *cOp)     { C.rx_queue_unlist(op) }
func cRecvCancel(op *cOp) bool { return C.rx_recv_cancel(op) != 0 }

func cRecv(op *cOp, f Filter) status {
	return status(C.rx_recv(op, C.uint64_t(f.Tag), C.uint64_t(f.Mask)))
}

func cProbe(w *cWorker, f Filter) (Info, bool) {
	var info C.ucp_tag_recv_info_t
	found := C.ucp_tag_probe_nb(w.ucp, C.ucp_tag_t(f.Tag), C.ucp_tag_t(f.Mask), 0, &info) != nil
	return Info{Tag: Tag(info.sender_tag), Size: int(info.length)}, found
}

func cSendSmall(ep cEndpoint, op *cOp, t Tag, p []byte) status {
	C.rx_send_small(epHandle(ep), opHandle(op), C.uint64_t(t), cData(p), C.size_t(len(p)))
	return status(op.status)
}

func cSendDirect(ep cEndpoint, op *cOp, t Tag, p []byte) status {
	return status(C.rx_send_direct(epHandle(ep), opHandle(op), C.uint64_t(t), cData(p), C.size_t(len(p))))
}

func cSendSlice(ep cEndpoint, op *cOp, t Tag, p []byte) status {
	return status(C.rx_send_slice(epHandle(ep), opHandle(op), C.uint64_t(t), cData(p), C.size_t(len(p))))
}

func cSendBatch(ep cEndpoint, op *cOp, batch []cBatched) (int, status) {
	var sent C.int
	s := C.rx_send_batch(epHandle(ep), opHandle(op), &batch[0], C.int(len(batch)), &sent)
	return int(sent), status(s)
}

func cFlush(ep cEndpoint, op *cOp) status { return status(C.rx_flush(epHandle(ep), opHandle(op))) }

func cConnect(failure *cOp, native []byte, detect bool) (ep cEndpoint, said string, s status) {
	var log C.rx_said
	s = status(C.rx_connect(failure, cData(native), cBool(detect), &ep, &log))
	return ep, C.GoString(&log.text[0]), s
}

func cDial(failure *cOp, socket []byte, detect bool) (ep cEndpoint, said string, s status) {
	var log C.rx_said
	s = status(C.rx_dial(failure, cData(socket), C.socklen_t(len(socket)), cBool(detect), &ep, &log))
	return ep, C.GoString(&log.text[0]), s
}

func cAccept(failure *cOp, l *cListener, detect bool) (ep cEndpoint, said string, s status) {
	var log C.rx_said
	s = status(C.rx_accept(failure, C.rx_listener_next(l), cBool(detect), &ep, &log))
	return ep, C.GoString(&log.text[0]), s
}

func cListen(w *cWorker, socket []byte) (l *cListener, said string, s status) {
	var log C.rx_said
	s = status(C.rx_listen(w, cData(socket), C.socklen_t(len(socket)), &l, &log))
	return l, C.GoString(&log.text[0]), s
}

func cListenerDestroy(l *cListener) { C.rx_listener_destroy(l) }

func cDisconnect(failure *cOp, force bool) { C.rx_disconnect(failure, cBool(force)) }
func cPing(ep cEndpoint)                   { C.rx_notify(ep, C.RX_PING) }
func cBye(ep cEndpoint)                    { C.rx_notify(ep, C.RX_BYE) }

func cDescribe(ep cEndpoint) string      { return takeText(C.rx_describe(ep, nil)) }
func cDescribeContext(c cContext) string { return takeText(C.rx_describe(nil, c)) }

func takeText(text *C.char) string {
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text)
}
