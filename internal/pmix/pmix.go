//go:build ucxrx_pmix

// Package pmix binds the few calls of libpmix that package job needs. They block
// for as long as the launcher takes. Only Abort may run beside another call.
package pmix

/*
#cgo pkg-config: pmix
#cgo CFLAGS: -Wall -Wno-unused-variable
#include <pmix.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static pmix_info_t flag(const char *name) {
	pmix_info_t info = {.value = {.type = PMIX_BOOL, .data.flag = true}};
	strncpy(info.key, name, PMIX_MAX_KEYLEN);
	return info;
}

// libpmix's thread inherits the mask. It writes to the launcher's socket, and
// a SIGPIPE on a thread that is not Go's would end the process.
static pmix_status_t init(pmix_proc_t *self) {
	sigset_t blocked, before;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	pmix_status_t status = PMIx_Init(self, NULL, 0);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return status;
}

static pmix_status_t put(const char *key, char *bytes, size_t size) {
	pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, size}};
	return PMIx_Put(PMIX_GLOBAL, key, &value);
}

// Collecting brings every value to every machine, except under Open MPI 5: see Fetch.
static pmix_status_t fence(void) {
	pmix_info_t collect = flag(PMIX_COLLECT_DATA);
	return PMIx_Fence(NULL, 0, &collect, 1);
}

// source is how far a get may go for its value.
typedef enum { FROM_CACHE, FROM_SERVER, FROM_OWNER } source;

// libpmix caches what it has read under no scope, so a get that names one goes to
// this machine's server. PMIX_GET_REFRESH_CACHE alone does not get past that cache
// in 5.0.8, but it makes the server ask the owner's without waiting for the key.
static pmix_status_t get(pmix_proc_t owner, pmix_rank_t rank, const char *key, source from, pmix_value_t **value) {
	pmix_info_t options[] = {
		flag(from == FROM_OWNER ? PMIX_GET_REFRESH_CACHE : PMIX_IMMEDIATE),
		{.key = PMIX_DATA_SCOPE, .value = {.type = PMIX_SCOPE, .data.scope = PMIX_REMOTE}},
	};
	owner.rank = rank;
	pmix_status_t status = PMIx_Get(&owner, key, options, from == FROM_CACHE ? 1 : 2, value);
	return status == PMIX_SUCCESS && *value == NULL ? PMIX_ERR_NOT_FOUND : status;
}

static uint32_t number_in(pmix_value_t *value) { return value->data.uint32; }
static pmix_byte_object_t bytes_in(pmix_value_t *value) { return value->data.bo; }
static void release(pmix_value_t *value) { PMIX_VALUE_RELEASE(value); }
*/
import "C"

import (
	"errors"
	"time"
	"unsafe"
)

// ErrValue means that a value has the wrong type, or is too large.
var ErrValue = errors.New("a value of the wrong type or size")

// Status is a failure that libpmix reports.
type Status int

// ErrNotFound is Get's answer for a key that the launcher does not have.
const ErrNotFound Status = C.PMIX_ERR_NOT_FOUND

func (s Status) Error() string {
	return "libpmix: " + C.GoString(C.PMIx_Error_string(C.pmix_status_t(s)))
}

// Disconnected reports whether there is no connection to the launcher.
func (s Status) Disconnected() bool {
	return s == C.PMIX_ERR_UNREACH || s == C.PMIX_ERR_LOST_CONNECTION || s == C.PMIX_ERR_COMM_FAILURE
}

func check(status C.pmix_status_t) error {
	if status == C.PMIX_SUCCESS || status == C.PMIX_OPERATION_SUCCEEDED {
		return nil
	}
	return Status(status)
}

// Client is the process's one connection to its launcher.
type Client struct {
	Rank, Size  int
	Leader      int // the lowest rank on this machine
	self        C.pmix_proc_t
	descriptors []int // libpmix's
}

// Init connects to the launcher that the environment names.
func Init() (*Client, error) {
	var self C.pmix_proc_t
	inherited := inheritable()
	status := C.init(&self)
	opened := keepFromChildren(inherited)
	if err := check(status); err != nil {
		return nil, err
	}
	c := &Client{Rank: int(self.rank), self: self, descriptors: opened}
	size, err := c.get(C.PMIX_RANK_WILDCARD, C.PMIX_JOB_SIZE, C.FROM_CACHE)
	if err != nil {
		return nil, err
	}
	defer C.release(size)
	c.Size = int(C.number_in(size))
	if size._type != C.PMIX_UINT32 || c.Rank >= c.Size {
		return nil, ErrValue
	}
	c.Leader = c.findLeader()
	return c, nil
}

// findLeader makes this rank its own leader if the launcher names none.
func (c *Client) findLeader() int {
	leader, err := c.get(C.PMIX_RANK_WILDCARD, C.PMIX_LOCALLDR, C.FROM_CACHE)
	if err != nil {
		return c.Rank
	}
	defer C.release(leader)
	if leader._type != C.PMIX_PROC_RANK && leader._type != C.PMIX_UINT32 {
		return c.Rank
	}
	return min(int(C.number_in(leader)), c.Rank)
}

// Put copies a value into libpmix, for the next Fence.
func (c *Client) Put(key string, value []byte) error {
	name := C.CString(key)
	defer C.free(unsafe.Pointer(name))
	bytes := C.CBytes(value) // another thread reads it
	defer C.free(bytes)
	return check(C.put(name, (*C.char)(bytes), C.size_t(len(value))))
}

// Commit hands this machine's server what was put.
func (c *Client) Commit() error { return check(C.PMIx_Commit()) }

// Fence commits, and waits for every rank that the launcher has not lost.
func (c *Client) Fence() error {
	if err := c.Commit(); err != nil {
		return err
	}
	return check(C.fence())
}

// Get returns a rank's value of at most limit bytes. It does not wait for the key,
// and finds only what has reached this machine.
func (c *Client) Get(rank int, key string, limit int) ([]byte, error) {
	return c.getBytes(rank, key, limit, C.FROM_CACHE)
}

// GetLatest is Get for a key that is put more than once, of which Get may keep
// returning the first value that it saw.
func (c *Client) GetLatest(rank int, key string, limit int) ([]byte, error) {
	return c.getBytes(rank, key, limit, C.FROM_SERVER)
}

// Fetch is GetLatest that first copies all of the rank's values to this machine,
// where every rank can then Get them. It hangs until the rank's first Commit, and
// for good once all ranks on that rank's machine have exited.
//
// Open MPI 5.0.11 passes values between machines in no other way. Its PRRTE puts an
// empty block before the data that a fence collects, and libpmix stops reading there.
func (c *Client) Fetch(rank int, key string, limit int) ([]byte, error) {
	return c.getBytes(rank, key, limit, C.FROM_OWNER)
}

func (c *Client) getBytes(rank int, key string, limit int, from C.source) ([]byte, error) {
	value, err := c.get(C.pmix_rank_t(rank), key, from)
	if err != nil {
		return nil, err
	}
	defer C.release(value)
	object := C.bytes_in(value)
	if value._type != C.PMIX_BYTE_OBJECT || object.size > C.size_t(limit) {
		return nil, ErrValue
	}
	return C.GoBytes(unsafe.Pointer(object.bytes), C.int(object.size)), nil
}

func (c *Client) get(rank C.pmix_rank_t, key string, from C.source) (*C.pmix_value_t, error) {
	name := C.CString(key)
	defer C.free(unsafe.Pointer(name))
	var value *C.pmix_value_t
	status := C.get(c.self, rank, name, from, &value)
	return value, check(status)
}

// headStart is the launcher's time to notice that this rank has hung up.
const headStart = 250 * time.Millisecond

// Abort asks the launcher to end every rank, and hangs up. The server in libpmix
// 4.2.2 ends a fence twice, and then crashes or hangs, if it loses the last rank
// that the fence waits for together with one that waits. The exit of this process
// makes mpirun kill the others at once, so the launcher must lose it well before.
func (c *Client) Abort(status int) error {
	message := C.CString("a rank called Abort")
	defer C.free(unsafe.Pointer(message))
	if err := check(C.PMIx_Abort(C.int(status), message, nil, 0)); err != nil {
		return err
	}
	hangUp(c.descriptors)
	time.Sleep(headStart)
	return nil
}

// Finalize tells the launcher that this rank ends normally, and frees libpmix's state.
func (c *Client) Finalize() error { return check(C.PMIx_Finalize(nil, 0)) }
