package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/internal/storage/migrate"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// maxAttempts at one request take about five seconds, in which a cluster routes round a dead node.
const maxAttempts = 7

func isRefusal(err error) bool {
	return errors.Is(err, store.ErrInvalid) || errors.Is(err, store.ErrTooLarge)
}

// retry runs a request that is safe to repeat, within the timeout.
func (c *copier) retry(ctx context.Context, request func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	backoff := storeutil.Backoff{First: 100 * time.Millisecond, Max: 3 * time.Second}
	for attempt := 1; ; attempt++ {
		err := request(bounded)
		final := isRefusal(err) || errors.Is(err, store.ErrNoTable) || errors.Is(err, migrate.ErrNewerFormat)
		if err == nil || final || attempt == maxAttempts {
			return err
		}
		if backoff.Wait(bounded) != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("gave up after %v: %w", c.Timeout, err))
		}
	}
}

func (c *copier) export(
	ctx context.Context, s store.Store, table string, cursor []byte,
) (part []store.Mutation, next []byte, _ error) {
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		part, next, err = s.(store.Exporter).Export(ctx, table, cursor)
		return err
	})
	return part, next, err
}

// get returns what s has at the keys of puts.
func (c *copier) get(
	ctx context.Context, s store.Store, table string, puts []store.Mutation,
) (entries []store.Entry, _ error) {
	keys := make([]store.Key, len(puts))
	for i, m := range puts {
		keys[i] = m.Key
	}
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		entries, err = s.Get(ctx, table, keys)
		return err
	})
	return entries, err
}

// write applies mutations to the destination. A put that it refuses for good is
// noted and becomes a delete, so that one cell cannot hold up all the others.
func (c *copier) write(ctx context.Context, mutations []store.Mutation) error {
	return c.retry(ctx, func(ctx context.Context) error {
		for len(mutations) > 0 {
			var again []store.Mutation
			var failure error
			for i, err := range c.to.Write(ctx, mutations) {
				m := mutations[i]
				if isRefusal(err) && m.Op == store.Put && m.Table != store.Catalog {
					c.refused, c.refusal = c.refused+1, cmp.Or(c.refusal, fmt.Errorf("table %s: %w", m.Table, err))
					again = append(again, deleteOf(m))
				} else if err != nil {
					again, failure = append(again, m), err
				}
			}
			mutations = again
			if failure != nil {
				return fmt.Errorf("write to the destination: %w", failure)
			}
		}
		return nil
	})
}
