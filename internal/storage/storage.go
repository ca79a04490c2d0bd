package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/store"
)

// Config holds a vault's settings, all valid and with defaults filled in.
// middleware.Options documents them.
type Config struct {
	Store          store.Store
	Logger         *slog.Logger
	MemoryBytes    int64
	MemoryTrust    time.Duration
	MemoryGrace    time.Duration
	QueueBytes     int64
	ReadTimeout    time.Duration
	CloseTimeout   time.Duration
	PollInterval   time.Duration
	Secret         []byte
	OldSecrets     [][]byte
	EncryptionKeys [][]byte
	NoDDL          bool
	Samples        int

	// Trace, if set, brackets each operation on a method's table.
	Trace func(context.Context, Operation) (context.Context, func(error))
}

// Operation describes one use of the store.
type Operation struct {
	Name  string // "get", "scan" or "write"
	Table *Table // nil for a write to several
	Count int
	Links []any
}

// A Storage is the storage side of one cache.
type Storage struct {
	Config
	clock    clock
	marks    marks
	hasher   hasher
	hashers  map[string]hasher // by fingerprint, for erasure
	keyring  keyring
	instance [6]byte

	ctx     context.Context // ends when Close has drained the queue
	stop    context.CancelFunc
	running sync.WaitGroup
	closing sync.Once

	control      control
	binder       binder
	stalled      atomic.Bool  // the last read timed out
	sampleBudget atomic.Int64 // for each table and period

	mu       sync.Mutex
	closed   bool
	tables   []*Table
	queue    queue
	memory   memory
	flights  map[ID]*flight
	probes   []func(context.Context)
	skips    []skip
	writeErr error // why the last write failed; nil if it did not
}

// New starts a vault's background work. It does not wait for the store.
func New(c Config) *Storage {
	v := &Storage{
		Config:  c,
		hasher:  newHasher(c.Secret),
		hashers: map[string]hasher{},
		keyring: newKeyring(c.EncryptionKeys),
		flights: map[ID]*flight{},
	}
	for _, secret := range append([][]byte{nil, c.Secret}, c.OldSecrets...) {
		h := newHasher(secret)
		v.hashers[h.fingerprint] = h
	}
	_, _ = rand.Read(v.instance[:]) // documented never to fail
	v.clock.init()
	v.queue.init()
	v.memory.init(c.MemoryBytes)
	v.control.init()
	v.binder.init()
	v.ctx, v.stop = context.WithCancel(context.Background())
	v.running.Go(v.writeLoop)
	v.running.Go(v.bindLoop)
	v.running.Go(v.pollLoop)
	return v
}

// Tables returns the tables made so far.
func (v *Storage) Tables() []*Table {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clip(v.tables)
}

// Usage returns the bytes in the LRU tier, and the bytes and writes in the queue.
func (v *Storage) Usage() (memoryBytes, queueBytes int64, queued int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.memory.bytes, v.queue.bytes, len(v.queue.writes)
}

// Close drains the queue within CloseTimeout and closes the store. Only the
// first call reports anything; a concurrent one waits for it.
func (v *Storage) Close() (err error) {
	v.closing.Do(func() {
		v.mu.Lock()
		v.closed = true
		v.mu.Unlock()

		ctx, cancel := context.WithTimeout(v.ctx, v.CloseTimeout)
		defer cancel()
		err = v.Flush(ctx)
		v.stop()
		v.running.Wait()
		if lost := v.abandon(); lost != "" {
			err = fmt.Errorf("lost %s: %w", lost, err)
		}
		err = errors.Join(err, v.Store.Close())
	})
	return err
}

// await waits for done, for ctx to end or for the vault to close.
func (v *Storage) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-v.ctx.Done():
		return ErrClosed
	}
}

// pause waits for d, or without end if d is zero, or for a signal on wake. It
// reports whether the vault is still open.
func (v *Storage) pause(d time.Duration, wake <-chan struct{}) bool {
	var timeout <-chan time.Time
	if d > 0 {
		timeout = time.After(d)
	}
	select {
	case <-timeout:
	case <-wake:
	case <-v.ctx.Done():
	}
	return v.ctx.Err() == nil
}

// signal wakes whoever pauses on c, which has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// backoff is the wait after one more failure.
func backoff(last time.Duration) time.Duration {
	return min(max(2*last, 50*time.Millisecond), 5*time.Second)
}

// traced runs one operation on the store. A panic in a store becomes an error,
// since most of them run on goroutines where no caller could recover.
func (v *Storage) traced(ctx context.Context, op Operation, run func(context.Context) error) (err error) {
	if v.Trace != nil && ctx.Value(probeKey{}) == nil {
		var end func(error)
		ctx, end = v.Trace(ctx, op)
		defer func() { end(err) }()
	}
	return guard(func() error { return run(ctx) })
}

func guard(run func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return run()
}

// apply writes mutations at once, past the queue, and returns the first error.
func (v *Storage) apply(ctx context.Context, mutations ...store.Mutation) error {
	for batch := range slices.Chunk(mutations, maxBatch) {
		if err := firstError(v.Store.Write(ctx, batch)); err != nil {
			return err
		}
	}
	return nil
}

func firstError(errs []error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
