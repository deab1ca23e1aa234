package gitstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
)

var errTimeout = errors.New("timed out")

// progressBytes is how much must be transferred to restart the timeout. Just
// any byte would not do: git sends keep-alive packets while a hook hangs.
const progressBytes = 16 << 10

// An exchange is the time allowed for one session with the remote. Its context
// ends with errTimeout as the cause when that runs out.
type exchange struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timeout time.Duration
	timer   *time.Timer
	moved   atomic.Int64
}

func newExchange(ctx context.Context, timeout time.Duration) *exchange {
	x := &exchange{timeout: timeout}
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	x.timer = time.AfterFunc(timeout, func() { x.cancel(fmt.Errorf("%w after %v", errTimeout, timeout)) })
	return x
}

func (x *exchange) end() {
	x.timer.Stop()
	x.cancel(nil)
}

// meter returns a reader whose traffic counts as the exchange's progress.
func (x *exchange) meter(r io.Reader) io.Reader { return &meteredReader{r, x} }

type meteredReader struct {
	r io.Reader
	x *exchange
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	if m.x.moved.Add(int64(n)) >= progressBytes && m.x.ctx.Err() == nil {
		m.x.moved.Store(0)
		m.x.timer.Reset(m.x.timeout)
	}
	return n, err
}

const maxRemarks = 2048

// remarks collects the beginning of what a remote says to people.
type remarks struct {
	mu   sync.Mutex
	text []byte
}

func (r *remarks) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text = append(r.text, p[:min(len(p), maxRemarks-len(r.text))]...)
	return len(p), nil
}

// String returns the text as one printable line.
func (r *remarks) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	words := strings.FieldsFunc(strings.ToValidUTF8(string(r.text), "?"), func(c rune) bool {
		return c == ' ' || !unicode.IsPrint(c)
	})
	return strings.Join(words, " ")
}

// explain adds the remarks, if there are any, to err.
func (r *remarks) explain(err error) error {
	if text := r.String(); text != "" {
		return fmt.Errorf("%w: %s", err, text)
	}
	return err
}
