package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/store"
)

// The partitions of store.Catalog that this package owns. Each cell is JSON.
const (
	partitionMethods   = "methods"
	partitionOrders    = "orders"
	partitionErasures  = "erasures"
	partitionReadiness = "readiness/" // and the table's name
)

// reregister is how often a running instance renews its registrations.
const reregister = 24 * time.Hour

func (v *Storage) putRecord(ctx context.Context, partition, row string, record any, ttl time.Duration) error {
	cell, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return v.apply(ctx, store.Mutation{
		Op: store.Put, Table: store.Catalog, Cell: cell, TTL: ttl,
		Key:   store.Key{Partition: []byte(partition), Row: []byte(row)},
		Stamp: v.clock.advance(0, v.now()),
	})
}

// records returns a partition's records from the row from on. A damaged one is
// an error, since it may be a purge or a table that an erasure must cover.
func records[T any](ctx context.Context, v *Storage, partition, from string) ([]T, error) {
	entries, err := v.Store.Scan(ctx, store.Catalog, []byte(partition), []store.Range{{From: []byte(from)}})
	if err != nil && !errors.Is(err, store.ErrNoTable) {
		return nil, err
	}
	all := make([]T, len(entries))
	for i, e := range entries {
		if err := json.Unmarshal(e.Cell, &all[i]); err != nil {
			return nil, fmt.Errorf("row %q of partition %q in %s is damaged; delete it: %w", e.Row, partition, store.Catalog, err)
		}
	}
	return all, nil
}

// Registration says that some instance writes a table in this way. It lapses
// after the last answer that was so written.
type Registration struct {
	Method    string        `json:"method"`
	Table     string        `json:"table"`
	PerUser   bool          `json:"per_user"`
	Paged     bool          `json:"paged"`
	Secret    string        `json:"secret"` // a fingerprint
	Retention time.Duration `json:"retention_ns"`
	Time      int64         `json:"time_us"`
}

func (t *Table) registration() Registration {
	return Registration{
		Method: t.Name, Table: t.Schema.Table, PerUser: t.PerUser, Paged: t.Merge != nil,
		Secret: t.v.hasher.fingerprint, Retention: t.Retention, Time: t.v.now(),
	}
}

func (t *Table) register(ctx context.Context) error {
	r := t.registration()
	row := fmt.Sprintf("%s/%t/%t/%s/%d", r.Table, r.PerUser, r.Paged, r.Secret, r.Retention)
	if err := t.v.putRecord(ctx, partitionMethods, row, r, r.Retention+3*reregister); err != nil {
		return err
	}
	t.registered.Store(r.Time)
	return nil
}

// Registrations returns those of all instances, sorted by table.
func (v *Storage) Registrations(ctx context.Context) ([]Registration, error) {
	return records[Registration](ctx, v, partitionMethods, "")
}

// orphanWarning says why t will not find what others have stored in its table.
func (t *Table) orphanWarning(known []Registration) string {
	ours, changed := t.registration(), ""
	for _, r := range known {
		switch {
		case r.Table != ours.Table:
		case r.PerUser != ours.PerUser:
			changed = "scope"
		case r.Secret != ours.Secret:
			changed = "secret"
		default:
			return ""
		}
	}
	if changed == "" {
		return ""
	}
	return fmt.Sprintf("table %s: the %s has changed, so no stored answer will be found", ours.Table, changed)
}
