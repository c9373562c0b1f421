package ucp

import (
	"bufio"
	"context"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

var logger atomic.Pointer[slog.Logger]

// SetLogger sends UCX's log, for the whole process, to l. Until then, or with
// nil, the log is dropped. UCX_LOG_LEVEL sets how much UCX says.
//
// The logger runs on a goroutine of its own. If it falls 64 KiB behind, records
// are dropped, and the next one has their count in the attribute "dropped".
func SetLogger(l *slog.Logger) { logger.Store(l) }

// logPipe carries records from log.c while any Context is open.
var logPipe struct {
	sync.Mutex
	users   int
	fd      int
	drained chan struct{}
}

func openLog() error {
	logPipe.Lock()
	defer logPipe.Unlock()
	if logPipe.users == 0 {
		var fds [2]int
		if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
			return err
		}
		logPipe.fd, logPipe.drained = fds[1], make(chan struct{})
		go forwardLog(os.NewFile(uintptr(fds[0]), "ucx log"), logPipe.drained)
		cLogTo(logPipe.fd)
	}
	logPipe.users++
	return nil
}

func closeLog() {
	logPipe.Lock()
	defer logPipe.Unlock()
	if logPipe.users--; logPipe.users > 0 {
		return
	}
	cLogTo(-1)
	_ = unix.Close(logPipe.fd)
	select {
	case <-logPipe.drained:
	case <-time.After(time.Second): // a blocked logger must not block Close
	}
}

func forwardLog(pipe *os.File, drained chan<- struct{}) {
	defer close(drained)
	defer pipe.Close()
	records := bufio.NewReader(pipe)
	for {
		record, err := records.ReadString(0)
		if err != nil {
			return
		}
		l := logger.Load()
		if l == nil {
			continue
		}
		fields := strings.SplitN(record[:len(record)-1], " ", 4)
		level, _ := strconv.Atoi(fields[0])
		attrs := []slog.Attr{slog.String("ucx", fields[2])}
		if dropped, _ := strconv.Atoi(fields[1]); dropped > 0 {
			attrs = append(attrs, slog.Int("dropped", dropped))
		}
		l.LogAttrs(context.Background(), slogLevel(level), fields[3], attrs...)
	}
}

func slogLevel(level int) slog.Level {
	switch {
	case level <= logError:
		return slog.LevelError
	case level == logWarn:
		return slog.LevelWarn
	case level <= logInfo:
		return slog.LevelInfo
	default:
		return slog.LevelDebug
	}
}
