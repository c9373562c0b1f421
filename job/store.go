package job

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
)

const (
	maxKey   = 4 << 10
	maxValue = 1 << 20

	// storeFormat begins every value that a launcher holds.
	storeFormat = 1
)

var encoding = base64.RawURLEncoding

// hashKey keeps the user's text out of the launcher's protocol.
func hashKey(format string, rank int, text string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, rank, text))
	return "ucxrx-" + encoding.EncodeToString(sum[:18])
}

func userKey(rank int, key string) string { return hashKey("user %d %s", rank, key) }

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
	if j.launcher == nil {
		j.own[key] = bytes.Clone(value)
		return nil
	}
	stored, err := j.launcher.put(ctx, key, value)
	if stored {
		j.own[key] = bytes.Clone(value)
	}
	return err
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
	return j.launcher.get(ctx, rank, key)
}
