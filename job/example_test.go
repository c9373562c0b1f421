package job_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ucxrx/ucxrx/job"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Each rank greets the next. Run alone, as here, a rank greets itself.
func Example() {
	ctx := context.Background()
	j := must(job.Join(ctx))
	defer j.Close()
	ucx := must(ucp.NewContext(ucp.Config{}))
	defer ucx.Close()
	worker := must(ucx.NewWorker(ucp.WorkerConfig{}))
	pool := must(rxpool.New(worker, rxpool.Config{}))

	peers := must(job.Connect(ctx, j, worker, ucp.EndpointConfig{}))
	next := must(peers.To(ctx, (j.Rank()+1)%j.Size()))
	if err := next.Send(ctx, ucp.Tag(j.Rank()), []byte("hello")); err != nil {
		log.Panic(err)
	}
	m := must(pool.Recv(ctx))
	fmt.Printf("%s from rank %d of %d\n", m.Bytes(), m.Tag(), j.Size())
	m.Release()
	if err := j.Fence(ctx); err != nil { // nobody leaves while others may still be sending
		log.Panic(err)
	}
	// Output: hello from rank 0 of 1
}
