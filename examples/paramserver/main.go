// Paramserver sums the gradients that its clients push, for a model whose
// tensors have 1 KiB to 32 MiB.
//
//	paramserver serve HOST:PORT
//	paramserver push HOST:PORT STEPS
//
// A push is a message and a pull is a call, tagged with the tensor's index.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/ucxrx/ucxrx/link"
)

var tensorBytes = []int{1 << 10, 16 << 10, 256 << 10, 4 << 20, 32 << 20}

// floats needs no copy, since link aligns its messages.
func floats(p []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(p))), len(p)/4)
}

func main() {
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	// However many clients push at once, 128 MiB is all that waits here.
	node, err := link.New(link.Config{Name: fmt.Sprint("process ", os.Getpid()), MaxSize: 32 << 20, Logger: warnings})
	switch args := os.Args[1:]; {
	case err != nil:
	case len(args) == 2 && args[0] == "serve":
		err = serve(node, args[1])
	case len(args) == 3 && args[0] == "push":
		err = errors.Join(push(node, args[1], args[2]), node.Close())
	default:
		err = errors.New("usage: paramserver serve HOST:PORT, or paramserver push HOST:PORT STEPS")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(node *link.Node, addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	log.Print("serving at ", listener.Addr())
	go func() { log.Fatal(node.Serve(listener)) }()
	var model [][]byte
	for _, size := range tensorBytes {
		model = append(model, make([]byte, size))
	}
	// One handler at a time needs no lock, and keeps each client's order.
	return node.Handle(context.Background(), 1, func(ctx context.Context, m link.Message) error { return apply(ctx, model, m) })
}

func apply(ctx context.Context, model [][]byte, m link.Message) error {
	if int(m.Tag()) >= len(model) {
		return fmt.Errorf("there is no tensor %d", m.Tag())
	}
	tensor := model[m.Tag()]
	if m.IsCall() {
		return m.Reply(ctx, tensor)
	}
	if len(m.Bytes()) != len(tensor) {
		return fmt.Errorf("tensor %d has %d bytes, not %d", m.Tag(), len(tensor), len(m.Bytes()))
	}
	sum := floats(tensor)
	for i, gradient := range floats(m.Bytes()) {
		sum[i] += gradient
	}
	return nil
}

// push sends gradients of 1, and then prints the range of each tensor's values.
func push(node *link.Node, addr, count string) error {
	steps, err := strconv.Atoi(count)
	if err != nil {
		return fmt.Errorf("STEPS must be a number: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	server, err := node.Dial(ctx, addr)
	if err != nil {
		return err
	}
	gradient := make([]byte, slices.Max(tensorBytes))
	for i := range floats(gradient) {
		floats(gradient)[i] = 1
	}
	for range steps {
		for tag, size := range tensorBytes {
			if err := server.Send(ctx, uint32(tag), gradient[:size]); err != nil {
				return err
			}
		}
	}
	for tag := range tensorBytes {
		reply, err := server.Call(ctx, uint32(tag), nil) // comes after this client's pushes
		if err != nil {
			return err
		}
		values := floats(reply.Bytes())
		fmt.Printf("tensor %d: %d values from %v to %v\n", tag, len(values), slices.Min(values), slices.Max(values))
		reply.Release()
	}
	return nil
}
