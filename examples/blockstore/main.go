// Blockstore serves the 4 KiB blocks of a file, from its mapping into its clients' memory.
//
//	blockstore serve FILE HOST:PORT
//	blockstore get HOST:PORT
//
// For each line of block numbers on its input, get prints those blocks. It goes on
// when the server is restarted, whether by SIGTERM or by a crash.
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	blockSize  = 4 << 10
	mostBlocks = 4096 // in one call
	patience   = 30 * time.Second
)

func main() {
	node, err := link.New(link.Config{Name: "blockstore", MaxSize: 64 << 10}) // only calls are messages
	switch args := os.Args[1:]; {
	case err != nil:
	case len(args) == 3 && args[0] == "serve":
		err = serve(node, args[1], args[2])
	case len(args) == 2 && args[0] == "get":
		err = errors.Join(get(node, args[1]), node.Close())
	default:
		err = errors.New("usage: blockstore serve FILE HOST:PORT, or blockstore get HOST:PORT")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(node *link.Node, path, addr string) error {
	blocks, err := mapFile(path)
	if err != nil {
		return fmt.Errorf("map %s, which must be a file and not empty: %w", path, err)
	}
	file, err := node.Register(blocks, 0) // no client reaches it by itself
	if err != nil {
		return err
	}
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	log.Print("serving at ", listener.Addr())
	go func() { log.Print(node.Serve(listener)) }()
	go func() {
		_ = node.Handle(context.Background(), 16, func(ctx context.Context, m link.Message) error {
			return deliver(ctx, file, len(blocks)/blockSize, m)
		}) // until Shutdown
	}()
	<-terminated.Done()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return node.Shutdown(ctx)
}

// mapFile pads the last block with zeros.
func mapFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	size := int(info.Size()+blockSize-1) / blockSize * blockSize
	return syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED)
}

// deliver answers a call that holds as many block numbers as its tag says, and then a key.
func deliver(ctx context.Context, file *link.Region, blocks int, m link.Message) error {
	count, request := int(m.Tag()), m.Bytes()
	if count > len(request)/8 {
		return errors.New("the call is cut short")
	}
	extents := make([]link.Extent, count)
	for i := range extents {
		block := binary.LittleEndian.Uint64(request[8*i:])
		if block >= uint64(blocks) {
			return fmt.Errorf("there is no block %d: the last is %d", block, blocks-1)
		}
		extents[i] = link.Extent{Local: int(block) * blockSize, Remote: i * blockSize, Len: blockSize}
	}
	if err := m.From().Write(ctx, file, request[8*count:], extents); err != nil {
		return err
	}
	return m.Reply(ctx, nil)
}

func get(node *link.Node, addr string) error {
	memory := make([]byte, mostBlocks*blockSize)
	region, err := node.Register(memory, link.Writable)
	if err != nil {
		return err
	}
	store, lines := node.Client(addr), bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		names := strings.Fields(lines.Text())
		if err := fetch(store, names, region.Key()); err != nil {
			return err
		}
		if _, err := os.Stdout.Write(memory[:len(names)*blockSize]); err != nil {
			return err
		}
	}
	return lines.Err()
}

func fetch(store *link.Client, names []string, key []byte) error {
	if len(names) > mostBlocks {
		return fmt.Errorf("a line names %d blocks: put at most %d on each", len(names), mostBlocks)
	}
	var numbers []byte
	for _, name := range names {
		block, err := strconv.ParseUint(name, 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not a block's number: separate whole numbers with spaces", name)
		}
		numbers = binary.LittleEndian.AppendUint64(numbers, block)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		reply, err := store.CallParts(ctx, uint32(len(names)), numbers, key)
		reply.Release()
		// A Client repeats no call that may have run. Here that does no harm.
		if !errors.Is(err, ucp.ErrPeerGone) || ctx.Err() != nil {
			return err
		}
	}
}
