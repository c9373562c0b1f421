package rxpool_test

import (
	"context"
	"encoding/json"
	"expvar"
	"fmt"
	"log"

	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	ucx := must(ucp.NewContext(ucp.Config{}))
	defer ucx.Close()
	worker := must(ucx.NewWorker(ucp.WorkerConfig{}))
	pool := must(rxpool.New(worker, rxpool.Config{}))

	// The sender is usually another process, which got worker.Address() by any means.
	sender := must(ucx.NewWorker(ucp.WorkerConfig{}))
	endpoint := must(sender.Connect(worker.Address(), ucp.EndpointConfig{}))
	for tag, size := range []int{5, 5_000_000} {
		if err := endpoint.Send(ctx, ucp.Tag(tag), make([]byte, size)); err != nil {
			log.Panic(err)
		}
		m := must(pool.Recv(ctx))
		fmt.Println(m.Tag(), len(m.Bytes()))
		m.Release()
	}
	// Output:
	// 0 5
	// 1 5000000
}

var pools = expvar.NewMap("rxpool")

// A program that serves net/http shows the statistics at /debug/vars.
func ExamplePool_Stats() {
	ucx := must(ucp.NewContext(ucp.Config{}))
	defer ucx.Close()
	pool := must(rxpool.New(must(ucx.NewWorker(ucp.WorkerConfig{})), rxpool.Config{Depth: 8}))

	pools.Set("requests", expvar.Func(func() any { return pool.Stats() }))

	var published map[string]rxpool.Stats
	if err := json.Unmarshal([]byte(pools.String()), &published); err != nil {
		log.Panic(err)
	}
	fmt.Println(published["requests"].Posted, "posted")
	// Output: 8 posted
}
