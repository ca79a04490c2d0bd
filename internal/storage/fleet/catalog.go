// Package fleet holds what instances tell each other through the store's
// catalogue: modes and purges, which tables exist, erasures, and their clocks.
package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/store"
)

// The partitions of store.Catalog that this package owns.
const (
	partitionMethods    = "methods"
	partitionDirectives = "orders"
	partitionErasures   = "erasures"
	partitionClock      = "clock"
)

// ErrDamaged means that a record of the catalogue cannot be read.
var ErrDamaged = errors.New("damaged")

// A Catalog is one instance's handle on the catalogue, whose cells are JSON.
type Catalog struct {
	Store store.Store
	Clock *cell.Clock
	// Instance tells this process from the others.
	Instance [6]byte
}

// NewCatalog picks the instance's name at random.
func NewCatalog(s store.Store, clock *cell.Clock) *Catalog {
	c := &Catalog{Store: s, Clock: clock}
	_, _ = rand.Read(c.Instance[:]) // documented never to fail
	return c
}

// Put stores a record that beats this instance's earlier ones in its row.
func (c *Catalog) Put(ctx context.Context, partition, row string, record any, ttl time.Duration) error {
	m, err := mutation(partition, row, record, c.Clock.Stamp(&cell.Address{}, c.Clock.Now()), ttl)
	if err != nil {
		return err
	}
	return errors.Join(c.Store.Write(ctx, []store.Mutation{m})...)
}

func mutation(partition, row string, record any, stamp cell.Stamp, ttl time.Duration) (store.Mutation, error) {
	encoded, err := json.Marshal(record)
	return store.Mutation{
		Op: store.Put, Table: store.Catalog, Cell: encoded, TTL: ttl, Stamp: int64(stamp),
		Key: store.Key{Partition: []byte(partition), Row: []byte(row)},
	}, err
}

// Scan returns a partition's entries from the row from on. An empty store has none.
func (c *Catalog) Scan(ctx context.Context, partition, from string) ([]store.Entry, error) {
	entries, err := c.Store.Scan(ctx, store.Catalog, []byte(partition), []store.Range{{From: []byte(from)}})
	if errors.Is(err, store.ErrNoTable) {
		return nil, nil
	}
	return entries, err
}

// records decodes what Scan finds. A damaged record is an error, since it may be
// a purge, or a table that an erasure must cover.
func records[T any](ctx context.Context, c *Catalog, partition, from string) ([]T, error) {
	entries, err := c.Scan(ctx, partition, from)
	if err != nil {
		return nil, err
	}
	all := make([]T, len(entries))
	for i, e := range entries {
		if err := json.Unmarshal(e.Cell, &all[i]); err != nil {
			return nil, fmt.Errorf("row %q of partition %q in %s is %w; delete it: %w",
				e.Row, partition, store.Catalog, ErrDamaged, err)
		}
	}
	return all, nil
}
