package grpclink

import (
	"bytes"
	"math"
	"reflect"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
)

// These are grpc-go's.
const (
	defaultMaxRecv = 4 << 20
	maxMessage     = math.MaxInt32
)

// codec is encoding.CodecV2 without its name.
type codec interface {
	Marshal(v any) (mem.BufferSlice, error)
	Unmarshal(data mem.BufferSlice, v any) error
}

// sliceCodec makes a codec of one in grpc-go's older shape.
type sliceCodec struct {
	inner interface {
		Marshal(v any) ([]byte, error)
		Unmarshal(data []byte, v any) error
	}
}

func (c sliceCodec) Marshal(v any) (mem.BufferSlice, error) {
	data, err := c.inner.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (c sliceCodec) Unmarshal(data mem.BufferSlice, v any) error {
	return c.inner.Unmarshal(data[0].ReadOnlyData(), v)
}

// registeredCodec gives nil if there is none of that name.
func registeredCodec(name string) codec {
	if older := encoding.GetCodec(name); older != nil {
		return sliceCodec{older}
	}
	return encoding.GetCodecV2(name)
}

// coder turns one side's messages into bytes and back, within that side's limits.
type coder struct {
	codec            codec
	dropsInput       bool // the codec is known to keep no reference to its input
	maxSend, maxRecv int

	input  mem.SliceBuffer // these two let wrap pass a received message to the codec without allocating
	inputs [1]mem.Buffer
}

func newCoder(maxSend, maxRecv int) coder {
	c := coder{codec: registeredCodec("proto"), maxSend: maxSend, maxRecv: maxRecv}
	kind := reflect.TypeOf(c.codec) // programs may have replaced it
	c.dropsInput = kind.Kind() == reflect.Pointer && kind.Elem().PkgPath() == "google.golang.org/grpc/encoding/proto"
	return c
}

func (c *coder) use(other codec) { c.codec, c.dropsInput = other, false }

// encode's caller frees the result.
func (c *coder) encode(v any) (mem.BufferSlice, error) {
	if v == nil {
		return nil, nil
	}
	data, err := c.codec.Marshal(v)
	if err != nil {
		return nil, status.Errorf(codes.Internal, "grpc: error while marshaling: %v", err)
	}
	if size, most := data.Len(), min(c.maxSend, maxMessage); size > most {
		data.Free()
		return nil, status.Errorf(codes.ResourceExhausted, "trying to send message larger than max (%d vs. %d)", size, most)
	}
	return data, nil
}

// decode does not keep data, which is link's. Its errors, and encode's, have
// grpc-go's texts, which programs look for.
func (c *coder) decode(data []byte, v any) error {
	if len(data) > c.maxRecv {
		return overReceiversLimit(len(data), c.maxRecv)
	}
	if err := c.codec.Unmarshal(c.wrap(data), v); err != nil {
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return nil
}

func overReceiversLimit(size, limit int) error {
	return status.Errorf(codes.ResourceExhausted, "grpc: received message larger than max (%d vs. %d)", size, limit)
}

// wrap gives a copy to a codec that may keep it. Others cost no allocation.
func (c *coder) wrap(data []byte) mem.BufferSlice {
	if !c.dropsInput {
		return mem.BufferSlice{mem.SliceBuffer(bytes.Clone(data))}
	}
	c.input, c.inputs[0] = data, &c.input
	return c.inputs[:]
}

// appendParts adds the pieces of a message to those of a link message.
func appendParts(parts [][]byte, message mem.BufferSlice) [][]byte {
	for _, piece := range message {
		parts = append(parts, piece.ReadOnlyData())
	}
	return parts
}
