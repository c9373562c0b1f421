package job

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// closeTime bounds the launcher's acknowledgement of Close or Abort.
const closeTime = 5 * time.Second

// Job is this process's view of the ranks that were started together.
type Job struct {
	rank, size int
	closed     atomic.Bool
	meshes     atomic.Int64

	turn     chan struct{}     // holding it guards all below
	launcher launcher          // nil in a job of one without a launcher
	own      map[string][]byte // what this rank has put, by hashed key
}

// Join joins the job that this process is a rank of. Under a launcher it may be
// called once, and the Job must be closed before the process exits, or the
// launcher ends the whole job.
func Join(ctx context.Context) (*Job, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l, rank, size, err := openLauncher(ctx)
	if err != nil {
		return nil, err
	}
	return &Job{rank: rank, size: size, turn: make(chan struct{}, 1), launcher: l, own: make(map[string][]byte)}, nil
}

// Rank is this process's number, from 0.
func (j *Job) Rank() int { return j.rank }

// Size is the number of ranks.
func (j *Job) Size() int { return j.size }

// take waits for the turn, which the caller gives back unless there is an error.
func (j *Job) take(ctx context.Context, duringFence bool) error {
	select {
	case j.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	err := ctx.Err()
	switch {
	case j.closed.Load():
		err = errClosed
	case j.launcher == nil:
	case j.launcher.ended() != nil:
		err = j.launcher.ended()
	case j.launcher.fencing() && !duringFence:
		err = errors.New("job: the last Fence ended with its context, and is still open: call Fence again")
	}
	if err != nil {
		j.giveBack()
	}
	return err
}

func (j *Job) giveBack() { <-j.turn }

// Fence waits until every rank has called it, and makes all earlier Puts
// visible. If ctx ends first, the fence stays open: Put and Get fail until
// Fence is called again, which goes on waiting for the same fence. It never
// returns nil if a rank has ended without calling it.
func (j *Job) Fence(ctx context.Context) error {
	if err := j.take(ctx, true); err != nil {
		return err
	}
	defer j.giveBack()
	if j.launcher == nil {
		return nil
	}
	return j.launcher.fence(ctx)
}

// Abort asks the launcher to end every rank, with an exit status from 1 to 255,
// and closes the Job. It takes at most 5 s, and does not itself exit. The launcher
// may drop output that was written just before.
func (j *Job) Abort(status int) error {
	if status < 1 || status > 255 {
		return fmt.Errorf("job: exit status %d: use 1 to 255", status)
	}
	if j.closed.Swap(true) {
		return errClosed
	}
	if j.launcher == nil {
		return nil
	}
	// Out of turn, since a Fence may be waiting for a rank that will never come.
	err := j.launcher.abort(status)
	_ = j.launcher.end(errClosed)
	return err
}

// Close tells the launcher that this rank ends normally. It takes at most 5 s,
// and fails if a Fence is still open then. Later calls return nil.
func (j *Job) Close() error {
	if j.closed.Swap(true) || j.launcher == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	defer func() { _ = j.launcher.end(errClosed) }()
	select {
	case j.turn <- struct{}{}:
		defer j.giveBack()
		if err := j.launcher.finalize(ctx); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	case <-ctx.Done():
	}
	return fmt.Errorf("job: close: the launcher has not answered, or a Fence is still open: %w", ctx.Err())
}
