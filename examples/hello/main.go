// Hello sends a message from one worker to another. In a real program they are in
// two processes, and the receiver's address travels by a file, a socket or a launcher.
package main

import (
	"context"
	"fmt"

	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func main() {
	ctx := context.Background()
	ucx := must(ucp.NewContext(ucp.Config{Devices: []string{"lo"}}))
	defer ucx.Close()

	receiver := must(ucx.NewWorker(ucp.WorkerConfig{}))
	pool := must(rxpool.New(receiver, rxpool.Config{}))

	sender := must(ucx.NewWorker(ucp.WorkerConfig{}))
	endpoint := must(sender.Connect(receiver.Address(), ucp.EndpointConfig{}))
	if err := endpoint.Send(ctx, 42, []byte("hello")); err != nil {
		panic(err)
	}

	m := must(pool.Recv(ctx))
	defer m.Release()
	fmt.Println(m.Tag(), string(m.Bytes())) // 42 hello
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
