package cassandra

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

const (
	// leaseLife is how long the lock of a dead process lasts.
	leaseLife = 20 * time.Second
	// leaseTries bounds the failures in a row. Racing transactions often time out.
	leaseTries = 8
	// handoverLife is how long a holder's count of fields binds the next. It ends,
	// or types that someone has dropped by hand would be waited for for ever.
	handoverLife = 2 * time.Minute
)

// A lease is the schema lock: one cell with a TTL, changed only by lightweight
// transactions. Without it, racing ALTER TYPEs lose fields and report no error.
type lease struct {
	store *Store
	conn  *conn
	owner string
	// fields counts those of all types at the last step. It is handed on with the
	// lease, so that the next holder can tell if its nodes are behind. busy guards it.
	fields int

	held    context.Context // ends at Unlock or Close
	release context.CancelFunc
	busy    chan struct{} // full while a step is under way
}

// Lock implements [store.Store]. It first creates the keyspace, if the store
// may, and the table that holds the lock.
func (s *Store) Lock(ctx context.Context) (store.Lock, error) {
	c, err := s.connection(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.readRelease(ctx, c); err != nil {
		return nil, err
	}
	if err := s.bootstrap(ctx, c); err != nil {
		return nil, err
	}
	l := &lease{store: s, conn: c, owner: rand.Text(), busy: make(chan struct{}, 1)}
	l.held, l.release = context.WithCancel(s.life)
	if err := l.acquire(ctx); err != nil {
		l.release()
		return nil, err
	}
	s.mu.Lock()
	s.lease = l
	s.mu.Unlock()
	go func() {
		for storeutil.Sleep(l.held, leaseLife/4) == nil {
			_ = l.renew(l.held) // Apply finds out for itself
		}
	}()
	if err := l.catchUp(ctx); err != nil {
		l.abandon(ctx)
		return nil, err
	}
	return l, nil
}

// catchUp waits until the nodes in reach have the last holder's changes. That
// they agree is not enough: a whole data centre can be behind.
func (l *lease) catchUp(ctx context.Context) error {
	var handedOver int
	if err := l.conn.rows(ctx, l.statement(`SELECT "fields" FROM %s WHERE "name" = 'schema'`), func() {}, &handedOver); err != nil {
		return explain(err)
	}
	for began := time.Now(); ; {
		if _, err := l.store.agree(ctx, l.conn, ""); err != nil {
			return err
		}
		schema, err := l.store.readSchema(ctx, l.conn)
		if err != nil {
			return err
		}
		if countFields(schema) >= handedOver {
			return nil
		}
		if time.Since(began) > agreementLimit {
			return errors.New("cassandra: these nodes lack types or fields that another instance has just made; see nodetool describecluster")
		}
		if err := storeutil.Sleep(ctx, 200*time.Millisecond); err != nil {
			return fmt.Errorf("cassandra: waiting for another instance's schema changes: %w", err)
		}
	}
}

func countFields(schema codec.Schema) (n int) {
	for _, t := range schema.Types {
		n += len(t.Fields)
	}
	return n
}

// abandon gives up a lease that Lock will not return, even if ctx has ended.
func (l *lease) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = l.Unlock(ctx) // or else it lapses
}

func (l *lease) statement(format string, args ...any) *request {
	return &request{cql: fmt.Sprintf(format+" /* lastgood */", l.store.qualified(storeutil.LeaseTable)), args: args, everywhere: true}
}

func (l *lease) acquire(ctx context.Context) (err error) {
	uncertain := false // a transaction that failed may still have taken the lease
	defer func() {
		if err != nil && uncertain {
			l.abandon(ctx)
		}
	}()
	backoff := storeutil.Backoff{First: 20 * time.Millisecond, Max: time.Second}
	for failures := 0; ; {
		// Waiters look before they try, so as not to disturb the holder's renewals.
		var holder string
		won := false
		err := l.conn.rows(ctx, l.statement(`SELECT "owner" FROM %s WHERE "name" = 'schema'`), func() {}, &holder)
		if err == nil && (holder == "" || holder == l.owner) {
			won, err = l.conn.swap(ctx, l.statement(`UPDATE %s USING TTL ? SET "owner" = ? WHERE "name" = 'schema' IF "owner" IN (null, ?)`,
				storeutil.Seconds(leaseLife), l.owner, l.owner))
			uncertain = uncertain || err != nil
		}
		failures++
		if err == nil {
			failures = 0
		}
		switch err = explain(err); {
		case won:
			return nil
		case l.store.life.Err() != nil:
			return storeutil.ErrClosed
		case failures >= leaseTries, errors.Is(err, errForbidden):
			return fmt.Errorf("take the schema lock: %w", err)
		}
		if err := backoff.Wait(ctx); err != nil {
			return fmt.Errorf("cassandra: waiting for the schema lock: %w", err)
		}
	}
}

// whileOwner runs a transaction that is conditional on the lease being ours.
func (l *lease) whileOwner(ctx context.Context, format string, args ...any) (applied bool, err error) {
	r := l.statement(format+` WHERE "name" = 'schema' IF "owner" = ?`, append(args, l.owner)...)
	backoff := storeutil.Backoff{First: 50 * time.Millisecond, Max: 200 * time.Millisecond}
	for range leaseTries {
		applied, err = l.conn.swap(ctx, r)
		if err == nil || backoff.Wait(ctx) != nil {
			break
		}
	}
	return applied, explain(err)
}

func (l *lease) renew(ctx context.Context) error {
	ours, err := l.whileOwner(ctx, `UPDATE %s USING TTL ? SET "owner" = ?`, storeutil.Seconds(leaseLife), l.owner)
	if err == nil && !ours {
		return storeutil.ErrUnlocked
	}
	return err
}

func (l *lease) drop(ctx context.Context) (err error) {
	if l.fields == 0 {
		_, err = l.whileOwner(ctx, `DELETE "owner" FROM %s`)
	} else {
		_, err = l.whileOwner(ctx, `UPDATE %s USING TTL ? SET "owner" = null, "fields" = ?`, storeutil.Seconds(handoverLife), l.fields)
	}
	return err
}

// Apply implements [store.Lock]. A step outlives ctx, and Unlock waits for it:
// the server would finish it anyway, and the next holder must not race with it.
func (l *lease) Apply(ctx context.Context, step codec.Step) error {
	if err := l.enter(ctx); err != nil {
		return err
	}
	result := make(chan error, 1)
	go func() {
		defer func() { <-l.busy }()
		result <- l.apply(context.WithoutCancel(ctx), step)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *lease) enter(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	select {
	case l.busy <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *lease) apply(ctx context.Context, step codec.Step) error {
	if l.held.Err() != nil {
		return storeutil.ErrUnlocked
	}
	return l.store.changeSchema(ctx, l.conn, l.store.Script(step), func() (bool, error) {
		taken, err := l.store.hasTable(ctx, l.conn, step.Table.Name)
		if err != nil {
			return false, err
		}
		schema, err := l.store.readSchema(ctx, l.conn)
		if err != nil {
			return false, err
		}
		l.fields = countFields(schema)
		if _, err := storeutil.Apply(schema, step); err != nil {
			return false, err
		}
		if schema.Has(step) {
			return true, nil
		}
		if taken && step.Kind == codec.CreateTable {
			return false, fmt.Errorf("%w: the keyspace has another table called %q, which is not lastgood's; choose another name or keyspace",
				store.ErrInvalid, step.Table.Name)
		}
		return false, l.renew(ctx) // the last thing before the statement
	})
}

// Unlock implements [store.Lock].
func (l *lease) Unlock(ctx context.Context) error {
	defer l.release()
	if err := l.enter(ctx); err != nil {
		return err
	}
	defer func() { <-l.busy }()
	l.release()
	if err := l.drop(ctx); err != nil {
		return err
	}
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.store.lease == l {
		l.store.lease = nil
	}
	return nil
}
