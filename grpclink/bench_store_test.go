package grpclink_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The store is a service that does real work, for the benchmark. It keeps JSON records of 1 KiB in a file.
const (
	records     = 1000
	recordSize  = kib
	scanRecords = 100
)

type record struct {
	ID   int
	Tags []string
}

// encodeRecord pads it with spaces.
func encodeRecord(id int) []byte {
	r := record{ID: id}
	for tag := range 40 {
		r.Tags = append(r.Tags, fmt.Sprint("tag-", tag, "-of-record-", id))
	}
	data, _ := json.Marshal(r) // cannot fail for this type
	return append(data, bytes.Repeat([]byte(" "), recordSize-len(data))...)
}

var storeFile = sync.OnceValues(func() (*os.File, error) {
	file, err := os.CreateTemp("", "store")
	if err != nil {
		return nil, err
	}
	err = os.Remove(file.Name())
	for id := range records {
		err = errors.Join(err, second(file.Write(encodeRecord(id))))
	}
	return file, err
})

// withStore declares a method that takes a record, which may have only its ID.
func withStore(name string, h func(file *os.File, id int, data []byte) ([]byte, error)) string {
	return unaryMethod(name, func(_ context.Context, in *blob) (*blob, error) {
		var r record
		file, err := storeFile()
		if err = errors.Join(err, json.Unmarshal(in.GetValue(), &r)); err != nil {
			return nil, err
		}
		out, err := h(file, r.ID, in.GetValue())
		return wrapperspb.Bytes(out), err
	})
}

// readRecord checks that the record is the one that was asked for.
func readRecord(file *os.File, id int) ([]byte, error) {
	var r record
	data := make([]byte, recordSize)
	if err := errors.Join(second(file.ReadAt(data, int64(id*recordSize))), json.Unmarshal(data, &r)); err != nil || r.ID == id {
		return data, err
	}
	return nil, fmt.Errorf("record %d lies at the place of %d", r.ID, id)
}

var (
	storeGet = withStore("StoreGet", func(file *os.File, id int, _ []byte) ([]byte, error) { return readRecord(file, id) })
	storePut = withStore("StorePut", func(file *os.File, id int, data []byte) ([]byte, error) {
		return data, errors.Join(second(file.WriteAt(data, int64(id*recordSize))), file.Sync())
	})
	// storeScan gives the last of the records that it has read.
	storeScan = withStore("StoreScan", func(file *os.File, first int, _ []byte) (data []byte, err error) {
		for id := first; id < first+scanRecords && err == nil; id++ {
			data, err = readRecord(file, id%records)
		}
		return data, err
	})

	storeGets  = storeCalls(storeGet, justID)
	storePuts  = storeCalls(storePut, encodeRecord)
	storeScans = storeCalls(storeScan, justID)
)

func justID(id int) []byte { return fmt.Appendf(nil, `{"ID": %d}`, id) }

func storeCalls(method string, request func(id int) []byte) work {
	return func(ctx context.Context, conn anyConn, n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			response := new(blob)
			err = errors.Join(conn.Invoke(ctx, method, wrapperspb.Bytes(request(i%records)), response), checkSize(response, recordSize))
		}
		return err
	}
}
