package cassandra

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

const (
	// Past either of these, the server logs a warning about a batch.
	batchPartitions = 10
	batchBytes      = 5 << 10
	// A batch within one partition is a single mutation, to which neither applies.
	partitionBatchBytes = 64 << 10
	// rowOverhead covers the stamps and expiry times that the server counts for a row.
	rowOverhead = 64

	writesInFlight = 64
)

// A change is a mutation that has passed its checks.
type change struct {
	*store.Mutation
	table *table
	err   *error // its entry in the result of Write
}

// Write implements [store.Store]. It sends small mutations that share a replica
// as unlogged batches, many at a time.
func (s *Store) Write(ctx context.Context, mutations []store.Mutation) []error {
	type result struct {
		table *table
		err   error
	}
	errs := make([]error, len(mutations))
	c, err := s.connection(ctx)
	if err != nil {
		return storeutil.FailAll(mutations, err)
	}
	tables := map[string]result{}
	byOwner := map[node][]change{}
	for i := range mutations {
		m := &mutations[i]
		if errs[i] = storeutil.CheckMutation(m); errs[i] != nil {
			continue
		}
		found, ok := tables[m.Table]
		if !ok {
			_, found.table, found.err = s.table(ctx, m.Table)
			tables[m.Table] = found
		}
		if errs[i] = found.err; errs[i] == nil && (m.Op != store.DeleteRange || !storeutil.IsEmpty(m.Rows)) {
			found.table.saw(len(m.Cell))
			owner := c.router.owner(m.Key.Partition)
			byOwner[owner] = append(byOwner[owner], change{m, found.table, &errs[i]})
		}
	}
	var batches [][]change
	for _, changes := range byOwner {
		batches = append(batches, pack(changes)...)
	}
	// Left in order, the batches would all go to one node at a time.
	rand.Shuffle(len(batches), func(i, j int) { batches[i], batches[j] = batches[j], batches[i] })
	inParallel(len(batches), writesInFlight, func(i int) { s.send(ctx, c, batches[i]) })
	return storeutil.Outcome(errs)
}

// pack cuts changes into batches that the server takes without complaint.
func pack(changes []change) (batches [][]change) {
	compare := func(a, b change) int {
		return cmp.Or(bytes.Compare(a.Key.Partition, b.Key.Partition), cmp.Compare(a.Table, b.Table))
	}
	slices.SortFunc(changes, compare)
	start, size, partitions := 0, 0, 0
	for i, ch := range changes {
		own := rowOverhead + len(ch.Key.Partition) + len(ch.Key.Row) + len(ch.Cell) + len(ch.Rows.From) + len(ch.Rows.To)
		if size += own; i == start || compare(changes[i-1], ch) != 0 {
			partitions++
		}
		fits := size <= batchBytes && partitions <= batchPartitions || partitions == 1 && size <= partitionBatchBytes
		if !fits && i > start {
			batches = append(batches, changes[start:i])
			start, size, partitions = i, own, 1
		}
	}
	return append(batches, changes[start:])
}

// send writes a batch and records its outcome.
func (s *Store) send(ctx context.Context, c *conn, batch []change) {
	err := write(ctx, c, batch)
	if len(batch) > 1 && isRefusal(err) {
		// The server refuses a whole batch for one bad row.
		for i := range batch {
			s.send(ctx, c, batch[i:i+1])
		}
		return
	}
	if isRefusal(err) {
		if batch[0].table, err = s.diagnose(ctx, c, batch[0].table, err); err == nil {
			err = write(ctx, c, batch)
		}
	}
	for _, ch := range batch {
		*ch.err = err
	}
}

func isRefusal(err error) bool {
	return err != nil && slices.ContainsFunc([]error{store.ErrInvalid, store.ErrTooLarge, errUnknownTable, errUnknownField, errForbidden, errServer},
		func(kind error) bool { return errors.Is(err, kind) })
}

func write(ctx context.Context, c *conn, batch []change) error {
	requests := make([]request, len(batch))
	for i, ch := range batch {
		requests[i].cql, requests[i].args = ch.statement()
		requests[i].partition = ch.Key.Partition
	}
	return explain(c.write(ctx, requests))
}

func (ch change) statement() (cql string, args []any) {
	t, partition := ch.table, raw(ch.Key.Partition)
	switch {
	case ch.Op == store.Put:
		return t.put, []any{ch.Stamp, storeutil.Seconds(ch.TTL), raw(ch.Cell), partition, raw(ch.Key.Row)}
	case ch.Op == store.Delete:
		return t.deleteRow, []any{ch.Stamp, partition, raw(ch.Key.Row)}
	case len(ch.Rows.To) > 0:
		return t.deleteBetween, []any{ch.Stamp, partition, raw(ch.Rows.From), raw(ch.Rows.To)}
	case len(ch.Rows.From) > 0:
		return t.deleteFrom, []any{ch.Stamp, partition, raw(ch.Rows.From)}
	default:
		return t.deletePartition, []any{ch.Stamp, partition}
	}
}
