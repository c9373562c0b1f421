package harness

// Test is a pattern of traffic. An iteration is a round trip, a streamed message, a put or a get.
type Test string

// The tests that are named as in ucx_perftest.
const (
	TagLat Test = "tag_lat"    // ping-pong
	TagBW  Test = "tag_bw"     // the leader streams to its peer
	AMLat  Test = "ucp_am_lat" // TagLat, of active messages
	AMBW   Test = "ucp_am_bw"  // TagBW, of active messages
	PutBW  Test = "ucp_put_bw" // the leader writes its peer's memory
	Get    Test = "ucp_get"    // the leader reads it
)

// The tests that only a comparison runs.
const (
	Latency Test = "latency" // ping-pong
	Stream  Test = "stream"  // every peer streams to the leader
)

// Tests are those that a Plan can have.
var Tests = []Test{TagLat, TagBW, AMLat, AMBW, PutBW, Get}

// Role is one end's part in a Test.
type Role int

// The roles.
const (
	Ping  Role = iota // sends, and waits for the answer
	Pong              // answers
	Pour              // sends a stream, or puts or gets
	Drain             // receives streams, or owns the memory
)

var traits = map[Test]struct {
	leader, peer Role
	contender    Contender
}{
	TagLat: {Ping, Pong, ""}, AMLat: {Ping, Pong, Active}, Latency: {Ping, Pong, ""},
	TagBW: {Pour, Drain, ""}, AMBW: {Pour, Drain, Active}, Stream: {Drain, Pour, ""},
	PutBW: {Pour, Drain, RMA}, Get: {Pour, Drain, RMA},
}

// SendsFirst reports whether r sends before it has received anything.
func (r Role) SendsFirst() bool { return r == Ping || r == Pour }

// Greeting is r's part in the round trips that open a pass.
func (r Role) Greeting() Role {
	if r.SendsFirst() {
		return Ping
	}
	return Pong
}

// PingPong reports whether an iteration is a round trip.
func (t Test) PingPong() bool { return traits[t].leader == Ping }

// Messages is the number of messages in one iteration.
func (t Test) Messages() int64 {
	if t.PingPong() {
		return 2
	}
	return 1
}

// Contender is who carries t in a Plan. It is empty where a pool does, in any mode.
func (t Test) Contender() Contender { return traits[t].contender }

// Window is how many operations t leaves unfinished, unless told otherwise.
func (t Test) Window() int {
	if t.PingPong() || t == Get {
		return 1
	}
	return Window
}
