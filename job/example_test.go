package job_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ucxrx/ucxrx/job"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// greetNext sends count messages to the next rank, and takes the previous rank's.
func greetNext(ctx context.Context, j *job.Job, greeting []byte, count int) error {
	ucx, err := ucp.NewContext(ucp.Config{})
	if err != nil {
		return err
	}
	defer ucx.Close()
	worker, err := ucx.NewWorker(ucp.WorkerConfig{})
	if err != nil {
		return err
	}
	pool, err := rxpool.New(worker, rxpool.Config{})
	if err != nil {
		return err
	}
	peers, err := job.Connect(ctx, j, worker, ucp.EndpointConfig{})
	if err != nil {
		return err
	}
	next, err := peers.To(ctx, (j.Rank()+1)%j.Size())
	if err != nil {
		return err
	}

	// A large Send waits until the receiver's pool has room, which only Recv and
	// Release make. Ranks that all sent first would wait for each other forever.
	sent := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < count && err == nil; i++ {
			err = next.Send(ctx, ucp.Tag(j.Rank()), greeting)
		}
		sent <- err
	}()
	received := 0
	for range count {
		m, err := pool.Recv(ctx)
		if err != nil {
			return err
		}
		received += len(m.Bytes())
		m.Release()
	}
	if err := <-sent; err != nil {
		return err
	}
	fmt.Printf("rank %d of %d got %d bytes\n", j.Rank(), j.Size(), received)
	return j.Fence(ctx) // nobody leaves while others may still be receiving
}

// Each rank greets the next. Run alone, as here, a rank greets itself.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	j, err := job.Join(ctx)
	if err != nil {
		log.Panic(err)
	}
	if err := greetNext(ctx, j, make([]byte, 1<<20), 100); err != nil {
		log.Panic(err) // to exit without Close ends every rank
	}
	if err := j.Close(); err != nil {
		log.Panic(err)
	}
	// Output: rank 0 of 1 got 104857600 bytes
}
