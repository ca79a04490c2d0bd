package postgres

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// The function is in setup.sql. Since the server has all of a call's values
// before it takes a lock, a client that stalls while sending them holds up no one.
const writeSQL = `SELECT {schema}.write($1, $2, $3, $4, $5, $6, $7, $8, $9)`

// The size at which a transaction is full.
const (
	batchRows  = 256
	batchBytes = 4 << 20
	// Range deletes keep all other writes out of their tables while they run.
	batchRanges = 64
)

// A change is a mutation that has passed its checks.
type change struct {
	*store.Mutation
	table     uint32
	key, high []byte // high is for a range delete, which starts at key
	err       *error // its entry in the result of Write
}

// Write implements [store.Store]. It sends the mutations in a few transactions, side by side.
func (s *Store) Write(ctx context.Context, mutations []store.Mutation) []error {
	errs := make([]error, len(mutations))
	rows, ranges := s.check(ctx, mutations, errs)
	// In one order of keys, transactions cannot deadlock. Of a key's changes the winner comes first.
	slices.SortFunc(rows, func(a, b change) int {
		if order := bytes.Compare(a.key, b.key); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(b.Stamp, a.Stamp), cmp.Compare(b.Op, a.Op), bytes.Compare(b.Cell, a.Cell))
	})
	var sending sync.WaitGroup
	for _, batch := range append(slices.Collect(slices.Chunk(ranges, batchRanges)), cut(rows)...) {
		select {
		case s.writers <- struct{}{}:
			sending.Go(func() {
				defer func() { <-s.writers }()
				report(batch, s.send(ctx, batch))
			})
		case <-ctx.Done():
			report(batch, ctx.Err())
		}
	}
	sending.Wait()
	return storeutil.Outcome(errs)
}

func report(batch []change, err error) {
	for _, c := range batch {
		*c.err = err
	}
}

// check returns the changes to make, and puts the reasons for the others in errs.
func (s *Store) check(ctx context.Context, mutations []store.Mutation, errs []error) (rows, ranges []change) {
	type lookup struct {
		id  uint32
		err error
	}
	tables := map[string]lookup{}
	rows = make([]change, 0, len(mutations))
	for i := range mutations {
		m := &mutations[i]
		errs[i] = cmp.Or(storeutil.CheckMutation(m), checkLengths(m.Key.Partition, m.Key.Row, m.Rows.From, m.Rows.To))
		if errs[i] != nil {
			continue
		}
		table, known := tables[m.Table]
		if !known {
			table.id, table.err = s.findTable(ctx, m.Table)
			tables[m.Table] = table
		}
		errs[i] = table.err
		if errs[i] != nil {
			continue
		}
		c := change{Mutation: m, table: table.id, err: &errs[i]}
		if m.Op != store.DeleteRange {
			c.key = storeutil.FlatKey(table.id, m.Key.Partition, m.Key.Row)
			rows = append(rows, c)
		} else if !storeutil.IsEmpty(m.Rows) {
			c.key, c.high = storeutil.FlatRange(table.id, m.Key.Partition, m.Rows)
			ranges = append(ranges, c)
		}
	}
	return rows, ranges
}

// checkLengths keeps a key within the third of a page that an index allows.
func checkLengths(parts ...[]byte) error {
	for _, part := range parts {
		if len(part) > store.MaxKeyBytes {
			return fmt.Errorf("%w: a partition or row is longer than %d bytes", store.ErrInvalid, store.MaxKeyBytes)
		}
	}
	return nil
}

// cut splits changes into transactions.
func cut(rows []change) (batches [][]change) {
	start, size := 0, 0
	for i, c := range rows {
		size += len(c.Cell)
		if i+1-start == batchRows || size >= batchBytes || i == len(rows)-1 {
			batches = append(batches, rows[start:i+1])
			start, size = i+1, 0
		}
	}
	return batches
}

type blobs = pgtype.FlatArray[[]byte]

func (s *Store) send(ctx context.Context, batch []change) error {
	var tables, ttls pgtype.FlatArray[int32]
	var rangeStamps, stamps pgtype.FlatArray[int64]
	var lows, highs, keys, cells blobs
	for i, c := range batch {
		if !slices.Contains(tables, int32(c.table)) {
			tables = append(tables, int32(c.table))
		}
		if c.Op == store.DeleteRange {
			lows, highs, rangeStamps = append(lows, c.key), append(highs, c.high), append(rangeStamps, c.Stamp)
			continue
		}
		// One statement may not change a row twice.
		if i > 0 && bytes.Equal(c.key, batch[i-1].key) {
			continue
		}
		var cell []byte // null for a tombstone
		var ttl int32
		if c.Op == store.Put {
			cell, ttl = c.Cell, int32(storeutil.Seconds(c.TTL))
		}
		keys, stamps, ttls, cells = append(keys, c.key), append(stamps, c.Stamp), append(ttls, ttl), append(cells, cell)
	}
	return s.run(ctx, &s.sql.write, nil, tables, storeutil.Seconds(store.TombstoneLife),
		lows, highs, rangeStamps, keys, stamps, ttls, cells)
}
