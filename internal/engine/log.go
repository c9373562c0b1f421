package engine

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Logger gets UCX's log, unless it is nil.
var Logger atomic.Pointer[slog.Logger]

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
		ucx.LogTo(logPipe.fd)
	}
	logPipe.users++
	return nil
}

func closeLog() {
	logPipe.Lock()
	defer logPipe.Unlock()
	logPipe.users--
	if logPipe.users > 0 {
		return
	}
	ucx.LogTo(-1)
	_ = unix.Close(logPipe.fd)
	select {
	case <-logPipe.drained:
	case <-time.After(time.Second): // a blocked logger must not block Close
	}
}

// logWarning needs an open context. It takes the way of UCX's records, so that a slow logger holds nobody up.
func logWarning(text string) {
	logPipe.Lock()
	defer logPipe.Unlock()
	_, _ = unix.Write(logPipe.fd, fmt.Appendf(nil, "%d 0 ucxrx %.1000s\x00", ucx.LogWarn, text)) // a full pipe drops it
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
		l := Logger.Load()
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
	case level <= ucx.LogError:
		return slog.LevelError
	case level == ucx.LogWarn:
		return slog.LevelWarn
	case level <= ucx.LogInfo:
		return slog.LevelInfo
	default:
		return slog.LevelDebug
	}
}
