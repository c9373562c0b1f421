package grpclink

import (
	"encoding/binary"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Each gRPC call is one link call, which begins with an opening and is answered with
// an ending. A stream's messages go as frames, in that call's link.Stream.
// docs/wire.md describes the format.
const wireVersion = 2

// opening is what a client says about its call.
type opening struct {
	stream                     bool
	maxResponse                int // so that a larger one is not even sent
	method, subtype, authority string
	metadata                   metadata.MD
}

// appendTo's result is followed by the message of a unary call.
func (o *opening) appendTo(b []byte) []byte {
	b, start := beginSection(append(b, wireVersion))
	b = appendFlag(b, o.stream)
	b = binary.AppendUvarint(b, uint64(o.maxResponse))
	b = appendText(b, o.method)
	b = appendText(b, o.subtype)
	b = appendText(b, o.authority)
	b = appendMetadata(b, o.metadata)
	return endSection(b, start)
}

func (o *opening) parse(b []byte) (message []byte, err error) {
	if len(b) == 0 || b[0] != wireVersion {
		return nil, errOtherVersion
	}
	f, message := cutSection(b[1:])
	o.stream = f.flag()
	o.maxResponse = int(min(f.number(), maxMessage))
	o.method = f.text()
	o.subtype = f.text()
	o.authority = f.text()
	o.metadata = f.metadata()
	return message, f.err
}

// ending is how a server's side of a call has ended.
type ending struct {
	code       codes.Code
	text       string
	hasHeader  bool // else the call has only a trailer
	hasMessage bool
	header     metadata.MD // unless it has gone in a frame
	trailer    metadata.MD
}

// appendTo's result is followed by the message, if there is one.
func (e *ending) appendTo(b []byte) []byte {
	b, start := beginSection(b)
	b = binary.AppendUvarint(b, uint64(e.code))
	b = appendText(b, e.text)
	b = appendFlag(b, e.hasHeader)
	b = appendFlag(b, e.hasMessage)
	b = appendMetadata(b, e.header)
	b = appendMetadata(b, e.trailer)
	return endSection(b, start)
}

func (e *ending) parse(b []byte) (message []byte, err error) {
	f, message := cutSection(b)
	e.code = codes.Code(f.number())
	e.text = f.text()
	e.hasHeader = f.flag()
	e.hasMessage = f.flag()
	e.header = f.metadata()
	e.trailer = f.metadata()
	return message, f.err
}

func encodeHeader(md metadata.MD) []byte {
	b, start := beginSection(nil)
	return endSection(appendMetadata(b, md), start)
}

func (e *ending) takeHeader(b []byte) error {
	f, _ := cutSection(b)
	e.header = f.metadata()
	e.hasHeader = f.err == nil
	return f.err
}

// A section is a length and then fields. A later release may add fields at its end.
const lengthSize = 4

func beginSection(b []byte) (_ []byte, start int) {
	return binary.LittleEndian.AppendUint32(b, 0), len(b)
}

func endSection(b []byte, start int) []byte {
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start-lengthSize))
	return b
}

// cutSection copies the fields, so that their texts outlive b.
func cutSection(b []byte) (_ fields, rest []byte) {
	if len(b) < lengthSize || int(binary.LittleEndian.Uint32(b)) > len(b)-lengthSize {
		return fields{err: errMalformed}, nil
	}
	end := lengthSize + int(binary.LittleEndian.Uint32(b))
	return fields{rest: string(b[lengthSize:end])}, b[end:]
}

func appendFlag(b []byte, flag bool) []byte {
	if flag {
		return append(b, 1)
	}
	return append(b, 0)
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendMetadata(b []byte, md metadata.MD) []byte {
	for key, values := range md {
		if isReserved(key) {
			continue
		}
		for _, value := range values {
			b = appendText(appendText(b, key), value)
		}
	}
	return appendText(b, "")
}

// fields reads a section. After an error it gives zero values.
type fields struct {
	rest string
	err  error
}

func (f *fields) fail(err error) {
	if f.err == nil {
		f.rest, f.err = "", err
	}
}

func (f *fields) number() uint64 {
	n, size := binary.Uvarint([]byte(f.rest[:min(len(f.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		f.fail(errMalformed)
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

func (f *fields) flag() bool { return f.number() != 0 }

func (f *fields) text() (text string) {
	length := f.number()
	if length > uint64(len(f.rest)) {
		f.fail(errMalformed)
		return ""
	}
	text, f.rest = f.rest[:length], f.rest[length:]
	return text
}

// metadata gives nil for none.
func (f *fields) metadata() (md metadata.MD) {
	size := 0
	for key := f.text(); key != ""; key = f.text() {
		value := f.text()
		size += entrySize(key, value)
		if size > maxMetadata {
			f.fail(errMuchMetadata)
			return nil
		}
		if !fitsHTTP2(key, value) {
			f.fail(errBadMetadata)
			return nil
		}
		if md == nil {
			md = metadata.MD{}
		}
		md[key] = append(md[key], value)
	}
	return md
}

var (
	errMalformed    = status.Error(codes.Internal, "grpclink: the peer sent something malformed")
	errOtherVersion = status.Errorf(codes.Internal, "grpclink: the call is not in version %d of grpclink's format: "+
		"use grpclink at both ends, of one version", wireVersion)
	errBadMetadata = status.Error(codes.Internal, "grpclink: the peer sent metadata that HTTP/2 cannot carry: "+
		"use lower case in keys, and end a key in -bin if its values have control characters")
	errMuchMetadata = status.Errorf(codes.Internal, "grpclink: over %d bytes of metadata: send the rest in a message", maxMetadata)
)
