package job

import (
	"context"
	"fmt"
	"strings"
)

// PMI-1 stores short words, each once. So a value is put in base64, in parts,
// and then a head that says where they are: "FORMAT.SERIAL.PARTS.TAIL", with the
// last part as its tail.

const (
	// headRoom holds a head's numbers, and keyRoom any of our keys.
	headRoom = 32
	keyRoom  = 40
	// Some launchers read lines of 1 KiB at most, whatever limits they announce.
	maxRequest = 1000
)

// pmiClient is a launcher that speaks PMI-1.
type pmiClient struct {
	*pmi
	rank     int
	name     string // of the launcher's store
	partSize int
	serial   int // of Puts, so that one that was cut short leaves no keys in the way
}

func (c *pmiClient) greet(ctx context.Context) error {
	r, err := c.call(ctx, "cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")
	if err != nil {
		return err
	}
	if r.failed() || r.number("pmi_version") > 1 {
		return fmt.Errorf("job: %w (it answered version %.20q): use mpiexec.hydra, srun --mpi=pmi2 or flux run -o pmi=simple",
			ErrUnsupportedLauncher, r["pmi_version"])
	}
	maxes, err := c.call(ctx, "cmd=get_maxes", "maxes")
	if err = succeeded(maxes, err); err != nil {
		return err
	}
	r, err = c.call(ctx, "cmd=get_my_kvsname", "my_kvsname")
	if err = succeeded(r, err); err != nil {
		return err
	}
	return c.setLimits(r["kvsname"], maxes.number("keylen_max"), maxes.number("vallen_max"))
}

func (c *pmiClient) setLimits(name string, keyMax, valueMax int) error {
	c.name = name
	// The limits count a terminator.
	c.partSize = min(valueMax-1, maxRequest-len(c.putRequest("", ""))-keyRoom) - headRoom
	if name == "" || keyMax <= keyRoom || c.partSize < headRoom {
		return fmt.Errorf("job: %w: a store named %.300q, with keys of %d and values of %d bytes", ErrProtocol, name, keyMax, valueMax)
	}
	return nil
}

func (c *pmiClient) putRequest(key, value string) string {
	return "cmd=put kvsname=" + c.name + " key=" + key + " value=" + value
}

func partKey(rank, serial, part int) string {
	return hashKey("part %d %s", rank, fmt.Sprint(serial, part))
}

func (c *pmiClient) put(ctx context.Context, key string, value []byte) (stored bool, err error) {
	c.serial++
	text, parts := encoding.EncodeToString(value), 0
	for ; len(text) > c.partSize; text, parts = text[c.partSize:], parts+1 {
		if err := succeeded(c.call(ctx, c.putRequest(partKey(c.rank, c.serial, parts), text[:c.partSize]), "put_result")); err != nil {
			return false, err
		}
	}
	head := fmt.Sprintf("%d.%d.%d.%s", storeFormat, c.serial, parts, text)
	if err := c.send(ctx, c.putRequest(key, head), "put_result"); err != nil {
		return false, err
	}
	r, err := c.receive(ctx)
	return !r.failed(), succeeded(r, err) // the launcher has it, even if ctx has ended
}

func (c *pmiClient) get(ctx context.Context, rank int, key string) ([]byte, error) {
	head, err := c.getWord(ctx, key)
	if err != nil {
		return nil, err
	}
	serial, parts, tail, err := parseHead(head)
	var text strings.Builder
	for i := 0; i < parts && err == nil && text.Len() <= encoding.EncodedLen(maxValue); i++ {
		var part string
		if part, err = c.getWord(ctx, partKey(rank, serial, i)); err != nil {
			return nil, err
		}
		text.WriteString(part)
	}
	var value []byte
	if err == nil {
		value, err = encoding.DecodeString(text.String() + tail)
	}
	if err != nil || len(value) > maxValue {
		return nil, c.end(fmt.Errorf("job: %w: a value came back changed, or from a newer ucxrx (%.40q)", ErrProtocol, head))
	}
	return value, nil
}

func (c *pmiClient) getWord(ctx context.Context, key string) (string, error) {
	r, err := c.call(ctx, "cmd=get kvsname="+c.name+" key="+key, "get_result")
	switch {
	case err != nil:
		return "", err
	case r.failed():
		return "", errNotFound
	case r["value"] == "":
		return "", c.end(fmt.Errorf("job: %w: get_result has no value", ErrProtocol))
	}
	return r["value"], nil
}

func parseHead(head string) (serial, parts int, tail string, err error) {
	cut := strings.LastIndex(head, ".") + 1
	_, err = fmt.Sscanf(head[:cut], fmt.Sprint(storeFormat, ".%d.%d."), &serial, &parts)
	return serial, parts, head[cut:], err
}

func (c *pmiClient) fencing() bool { return c.owed == "barrier_out" }

func (c *pmiClient) fence(ctx context.Context) error {
	if c.fencing() {
		return succeeded(c.receive(ctx))
	}
	return succeeded(c.call(ctx, "cmd=barrier_in", "barrier_out"))
}

func (c *pmiClient) abort(status int) error {
	return c.write(fmt.Sprintf("cmd=abort exitcode=%d", status))
}

func (c *pmiClient) finalize(ctx context.Context) error {
	return succeeded(c.call(ctx, "cmd=finalize", "finalize_ack"))
}
