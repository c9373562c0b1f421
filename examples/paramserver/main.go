// Paramserver sums the gradients that its clients push, for a model whose
// tensors have 1 KiB to 32 MiB.
//
//	paramserver serve HOST:PORT
//	paramserver push HOST:PORT STEPS
//
// No tensor becomes a message. A call has a tensor's index and the key of the client's
// memory, which the server reads a gradient from or writes the tensor to.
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

const (
	pushTag = iota
	pullTag
)

// floats needs no copy, since Go aligns slices of these sizes.
func floats(p []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(p))), len(p)/4)
}

func main() {
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	node, err := link.New(link.Config{Name: fmt.Sprint("process ", os.Getpid()), MaxSize: 1 << 10, Logger: warnings})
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

// tensor is memory that transfers can reach.
type tensor struct {
	*link.Region
	bytes []byte
}

func newTensor(node *link.Node, size int, access link.Access) (t tensor, err error) {
	t.bytes = make([]byte, size)
	t.Region, err = node.Register(t.bytes, access)
	return t, err
}

type server struct {
	node     *link.Node
	model    []tensor
	gradient tensor // however many clients push at once, this is all the room that they take
}

func serve(node *link.Node, addr string) (err error) {
	s := &server{node: node, model: make([]tensor, len(tensorBytes))}
	for i, size := range tensorBytes {
		if s.model[i], err = newTensor(node, size, 0); err != nil {
			return err
		}
	}
	if s.gradient, err = newTensor(node, slices.Max(tensorBytes), 0); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	log.Print("serving at ", listener.Addr())
	go func() { log.Fatal(node.Serve(listener)) }()
	return node.Handle(context.Background(), 1, s.handle) // one at a time needs no lock
}

func (s *server) handle(ctx context.Context, m link.Message) (err error) {
	call := m.Bytes()
	if len(call) == 0 || int(call[0]) >= len(s.model) {
		return errors.New("there is no such tensor")
	}
	t, key := s.model[call[0]], call[1:]
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // the others wait for a stopped client
	defer cancel()
	if m.Tag() == pullTag {
		err = m.From().Write(ctx, t.Region, key, []link.Extent{{Len: len(t.bytes)}})
	} else {
		err = s.add(ctx, t, m.From(), key)
	}
	if err != nil {
		return err
	}
	return m.Reply(ctx, nil)
}

func (s *server) add(ctx context.Context, t tensor, client *link.Peer, key []byte) error {
	if err := client.Read(ctx, s.gradient.Region, key, []link.Extent{{Len: len(t.bytes)}}); err != nil {
		// A part of it may still arrive, and must not mix with the next gradient.
		fresh, freshErr := newTensor(s.node, len(s.gradient.bytes), 0)
		if freshErr != nil {
			log.Fatal(freshErr)
		}
		spoilt := s.gradient
		s.gradient = fresh
		return errors.Join(err, spoilt.Close())
	}
	sum, gradient := floats(t.bytes), floats(s.gradient.bytes)
	for i := range sum {
		sum[i] += gradient[i]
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
	own, err := newTensor(node, slices.Max(tensorBytes), link.Readable|link.Writable)
	if err != nil {
		return err
	}
	client := node.Client(addr)
	call := func(tag uint32, index int) error {
		reply, err := client.CallParts(ctx, tag, []byte{byte(index)}, own.Key())
		reply.Release()
		return err
	}
	for i := range floats(own.bytes) {
		floats(own.bytes)[i] = 1
	}
	for range steps {
		for index := range tensorBytes {
			if err := call(pushTag, index); err != nil {
				return err
			}
		}
	}
	for index, size := range tensorBytes {
		if err := call(pullTag, index); err != nil {
			return err
		}
		values := floats(own.bytes[:size])
		fmt.Printf("tensor %d: %d values from %v to %v\n", index, len(values), slices.Min(values), slices.Max(values))
	}
	return nil
}
