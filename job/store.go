package job

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
)

// The launcher stores short words, each once. So a value is put in base64, in
// parts, and then a head that says where they are: "FORMAT.SERIAL.PARTS.TAIL",
// with the last part as its tail. The head's key is a hash of the rank and the
// user's key, which keeps that text out of the protocol.

const (
	maxKey   = 4 << 10
	maxValue = 1 << 20

	storeFormat = 1
	// headRoom holds a head's numbers, and keyRoom any of our keys.
	headRoom = 32
	keyRoom  = 40
	// Some launchers read lines of 1 KiB at most, whatever limits they announce.
	maxRequest = 1000
)

var encoding = base64.RawURLEncoding

type store struct {
	name     string
	partSize int
	serial   int               // of Puts, so that one that was cut short leaves no keys in the way
	own      map[string][]byte // by head key
}

func (s *store) setLimits(name string, keyMax, valueMax int) error {
	s.name = name
	// The limits count a terminator.
	s.partSize = min(valueMax-1, maxRequest-len(s.putRequest("", ""))-keyRoom) - headRoom
	if name == "" || keyMax <= keyRoom || s.partSize < headRoom {
		return fmt.Errorf("job: %w: a store named %.300q, with keys of %d and values of %d bytes", ErrProtocol, name, keyMax, valueMax)
	}
	return nil
}

func (s *store) putRequest(key, value string) string {
	return "cmd=put kvsname=" + s.name + " key=" + key + " value=" + value
}

func hashKey(format string, rank int, text string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, rank, text))
	return "ucxrx-" + encoding.EncodeToString(sum[:18])
}

func userKey(rank int, key string) string { return hashKey("user %d %s", rank, key) }

func partKey(rank, serial, part int) string {
	return hashKey("part %d %s", rank, fmt.Sprint(serial, part))
}

// Put stores a value of up to 1 MiB under a key of up to 4 KiB. Both may be any
// bytes. Other ranks see it after the next Fence. A rank can put each key once.
func (j *Job) Put(ctx context.Context, key string, value []byte) error {
	if len(key) > maxKey {
		return fmt.Errorf("job: a key of %d bytes is over the limit of %d", len(key), maxKey)
	}
	if err := j.put(ctx, userKey(j.rank, key), value); err != nil {
		return fmt.Errorf("put %.100q: %w", key, err)
	}
	return nil
}

func (j *Job) put(ctx context.Context, key string, value []byte) error {
	if len(value) > maxValue {
		return fmt.Errorf("job: a value of %d bytes is over the limit of %d: send it over UCX", len(value), maxValue)
	}
	if err := j.take(ctx, false); err != nil {
		return err
	}
	defer j.giveBack()
	if _, twice := j.own[key]; twice {
		return fmt.Errorf("job: rank %d has put this key already, and launchers cannot replace one: use a new key", j.rank)
	}
	if j.pmi == nil {
		j.own[key] = bytes.Clone(value)
		return nil
	}
	j.serial++
	text, parts := encoding.EncodeToString(value), 0
	for ; len(text) > j.partSize; text, parts = text[j.partSize:], parts+1 {
		if err := succeeded(j.pmi.call(ctx, j.putRequest(partKey(j.rank, j.serial, parts), text[:j.partSize]), "put_result")); err != nil {
			return err
		}
	}
	head := fmt.Sprintf("%d.%d.%d.%s", storeFormat, j.serial, parts, text)
	if err := j.pmi.send(ctx, j.putRequest(key, head), "put_result"); err != nil {
		return err
	}
	j.own[key] = bytes.Clone(value) // the launcher has it, even if ctx ends now
	r, err := j.pmi.receive(ctx)
	if r.failed() {
		delete(j.own, key)
	}
	return succeeded(r, err)
}

// Get returns what rank put under key before the last Fence, or ErrNotFound. It
// does not wait for the key.
func (j *Job) Get(ctx context.Context, rank int, key string) ([]byte, error) {
	value, err := j.get(ctx, rank, userKey(rank, key))
	if err != nil {
		return nil, fmt.Errorf("get %.100q of rank %d: %w", key, rank, err)
	}
	return value, nil
}

var errNotFound = fmt.Errorf("job: %w: the rank must Put it, and all must then Fence", ErrNotFound)

func (j *Job) checkRank(rank int) error {
	if rank < 0 || rank >= j.size {
		return fmt.Errorf("job: there is no rank %d: use 0 to %d", rank, j.size-1)
	}
	return nil
}

func (j *Job) get(ctx context.Context, rank int, key string) ([]byte, error) {
	if err := j.checkRank(rank); err != nil {
		return nil, err
	}
	if err := j.take(ctx, false); err != nil {
		return nil, err
	}
	defer j.giveBack()
	if rank == j.rank {
		if value, ok := j.own[key]; ok {
			return append([]byte{}, value...), nil
		}
		return nil, errNotFound
	}
	head, err := j.getWord(ctx, key)
	if err != nil {
		return nil, err
	}
	serial, parts, tail, err := parseHead(head)
	var text strings.Builder
	for i := 0; i < parts && err == nil && text.Len() <= encoding.EncodedLen(maxValue); i++ {
		var part string
		if part, err = j.getWord(ctx, partKey(rank, serial, i)); err != nil {
			return nil, err
		}
		text.WriteString(part)
	}
	var value []byte
	if err == nil {
		value, err = encoding.DecodeString(text.String() + tail)
	}
	if err != nil || len(value) > maxValue {
		return nil, j.pmi.end(fmt.Errorf("job: %w: a value came back changed, or from a newer ucxrx (%.40q)", ErrProtocol, head))
	}
	return value, nil
}

func (j *Job) getWord(ctx context.Context, key string) (string, error) {
	r, err := j.pmi.call(ctx, "cmd=get kvsname="+j.name+" key="+key, "get_result")
	switch {
	case err != nil:
		return "", err
	case r.failed():
		return "", errNotFound
	case r["value"] == "":
		return "", j.pmi.end(fmt.Errorf("job: %w: get_result has no value", ErrProtocol))
	}
	return r["value"], nil
}

func parseHead(head string) (serial, parts int, tail string, err error) {
	cut := strings.LastIndex(head, ".") + 1
	_, err = fmt.Sscanf(head[:cut], fmt.Sprint(storeFormat, ".%d.%d."), &serial, &parts)
	return serial, parts, head[cut:], err
}
