package ucp_test

import (
	"context"
	"fmt"
	"log"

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
	receiver := must(ucx.NewWorker(ucp.WorkerConfig{}))
	buffer := must(ucx.NewBuffer(1024))
	defer buffer.Close()
	receive := must(receiver.StartRecv(ucp.Exact(7), buffer, 0, 1024))

	sender := must(ucx.NewWorker(ucp.WorkerConfig{})) // usually in another process
	endpoint := must(sender.Connect(receiver.Address(), ucp.EndpointConfig{}))
	if err := endpoint.Send(ctx, 7, []byte("hello")); err != nil {
		log.Panic(err)
	}

	info := must(receive.Wait(ctx))
	fmt.Printf("%d: %s\n", info.Tag, buffer.Bytes()[:info.Size])
	// Output: 7: hello
}
