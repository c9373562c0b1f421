package rxpool

// Stats is a snapshot of a pool.
type Stats struct {
	Received uint64 // messages delivered
	Lost     uint64 // LostErrors delivered
	Dropped  uint64 // messages matched and not yet delivered at Close
	Grown    uint64 // times that Grow raised BufferSize
	Trimmed  uint64 // times that a buffer gave pages back

	// Overflow counts the messages, or parts of them, that the worker took in while
	// the pool was full. It rises when something else needs the worker, such as a send,
	// Accept or a plain receive. Those messages wait in UCX, up to ucp.WorkerConfig.MaxBacklog.
	Overflow uint64

	// BufferSize is the size of new buffers; for Probe, the largest so far.
	BufferSize int

	// Descriptors, by where they are.
	Posted int // ready for a message, or being filled
	Queued int // completed, and waiting for a receive
	Held   int // received, and not yet released
	Stuck  int // half filled for longer than StallTime, and replaced

	ReservedBytes int // address space of all buffers
	ResidentBytes int // the part of it that completed messages have touched

	// High-water marks.
	PeakQueued, PeakHeld, PeakResidentBytes int
}

// Stats works after Close too.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.stats
	s.Queued = p.completed.n
	if p.state != closed {
		s.Posted = p.inUse - s.Queued - s.Held
		s.Overflow = p.q.Overflow()
	}
	return s
}
