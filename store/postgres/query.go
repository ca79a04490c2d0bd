package postgres

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// Each use of the server is one round trip and one transaction, with nothing kept
// in the session. That suits a pooler, and a client that dies holds no lock.

// A statement is SQL with the types of its parameters. Values travel in binary.
type statement struct {
	sql    string
	types  []uint32
	before []string // run first, in the same transaction
	after  []string
}

// byIndex keeps the server to one plan, which uses the indexes. Left alone, it
// would keep the plan that it made while the store was nearly empty.
const byIndex = `SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true)`

// Whatever the server's defaults, a change sees what was committed while it waited
// for a lock, does not wait for ever, and is on disk when it is acknowledged.
const (
	begin   = `BEGIN ISOLATION LEVEL READ COMMITTED`
	durably = `SELECT set_config('lock_timeout', '20s', true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', true) END`
)

func reading(sql string, types ...uint32) statement {
	return statement{sql: sql, types: types, before: []string{byIndex}}
}

func changing(sql string, types ...uint32) statement {
	return statement{sql: sql, types: types, before: []string{begin, durably, byIndex}, after: []string{"COMMIT"}}
}

type statements struct {
	getOne, getMany, scan, write, sweep, schema, takeLease, renewLease, dropLease statement
}

func newStatements(schema string) statements {
	const blob, blobs, text = pgtype.ByteaOID, pgtype.ByteaArrayOID, pgtype.TextOID
	const number, numbers, stamps = pgtype.Int4OID, pgtype.Int4ArrayOID, pgtype.Int8ArrayOID
	in := func(sql string) string { return inSchema(schema, sql) }
	return statements{
		getOne:     statement{sql: in(getOneSQL), types: []uint32{blob}},
		getMany:    reading(in(getManySQL), blobs),
		scan:       reading(in(scanSQL), blobs, blobs),
		write:      changing(in(writeSQL), numbers, number, blobs, blobs, stamps, blobs, stamps, numbers, blobs),
		sweep:      changing(in(sweepSQL), number, number, number),
		schema:     statement{sql: in(schemaSQL)},
		takeLease:  changing(in(takeLeaseSQL), text, number),
		renewLease: changing(in(renewLeaseSQL), text, number),
		dropLease:  changing(in(dropLeaseSQL), text),
	}
}

func inSchema(schema, sql string) string {
	return strings.NewReplacer("{schema}", schema, "{name}", strings.Trim(schema, `"`)).Replace(sql)
}

// A visitor is given the columns of a row, which are valid until it returns.
type visitor func(columns [][]byte) error

// maxTries bounds the attempts at a statement that met a dead connection or a pooler.
const maxTries = 3

// run runs a statement that is safe to repeat, and passes its rows to visit, if not nil.
func (s *Store) run(ctx context.Context, st *statement, visit visitor, args ...any) error {
	return s.withConn(ctx, func(conn *pgx.Conn) (visited bool, err error) {
		batch, err := s.batch(ctx, conn, st, args)
		if err != nil {
			return false, err
		}
		results := conn.PgConn().ExecBatch(ctx, batch)
		for i := 0; results.NextResult(); i++ {
			for rows := results.ResultReader(); rows.NextRow(); {
				if i != len(st.before) || visit == nil {
					continue
				}
				visited = true
				if err := visit(rows.Values()); err != nil {
					_ = conn.Close(ctx) // or the rest of the rows would have to be read
					return true, visitError{err}
				}
			}
			_, _ = results.ResultReader().Close() // results keeps the error
		}
		return visited, results.Close()
	})
}

// A visitError is the store's own, and needs no explaining.
type visitError struct{ error }

var allBinary = []int16{pgtype.BinaryFormatCode}

func (s *Store) batch(ctx context.Context, conn *pgx.Conn, st *statement, args []any) (*pgconn.Batch, error) {
	values := make([][]byte, len(args))
	for i, arg := range args {
		var err error
		values[i], err = conn.TypeMap().Encode(st.types[i], pgtype.BinaryFormatCode, arg, make([]byte, 0, encodedSize(arg)))
		if err != nil {
			return nil, errors.New("a value does not fit its type") // the driver's error would quote it
		}
	}
	batch, unnamed := new(pgconn.Batch), s.unnamed.Load()
	add := func(sql string, values [][]byte, types []uint32) error {
		if unnamed {
			batch.ExecParams(sql, values, types, allBinary, allBinary)
			return nil
		}
		// Given twice, the text is named by its hash and prepared once for each connection.
		prepared, err := conn.Prepare(ctx, sql, sql)
		if err == nil {
			batch.ExecStatement(prepared, values, allBinary, allBinary)
		}
		return err
	}
	for _, sql := range st.before {
		if err := add(sql, nil, nil); err != nil {
			return nil, err
		}
	}
	if err := add(st.sql, values, st.types); err != nil {
		return nil, err
	}
	for _, sql := range st.after {
		if err := add(sql, nil, nil); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

// encodedSize is room enough for an array of blobs, whose buffer would otherwise
// be copied many times as it grew.
func encodedSize(arg any) (size int) {
	const header, length = 20, 4
	if array, ok := arg.(blobs); ok {
		size = header + length*len(array)
		for _, blob := range array {
			size += len(blob)
		}
	}
	return size
}

// runScript runs statements that have no parameters, and are safe to repeat, as one change.
func (s *Store) runScript(ctx context.Context, script string) error {
	return s.withConn(ctx, func(conn *pgx.Conn) (bool, error) {
		return false, conn.PgConn().Exec(ctx, begin+";\n"+durably+";\n"+script+";\nCOMMIT").Close()
	})
}

// withConn calls use with a connection, and again if it failed for a reason that
// another try cures, unless it has passed on rows already.
func (s *Store) withConn(ctx context.Context, use func(*pgx.Conn) (visited bool, err error)) error {
	for try := 1; ; try++ {
		conn, err := s.pool.Acquire(ctx)
		if err != nil {
			return s.explain(ctx, err)
		}
		visited, err := use(conn.Conn())
		code := sqlState(err)
		if code == readOnlyTransaction {
			_ = conn.Conn().Close(ctx) // the server was demoted, and a new connection may find the primary
		}
		again := conn.Conn().IsClosed()
		conn.Release()
		if err == nil {
			return nil
		}
		if own, ok := errors.AsType[visitError](err); ok {
			return own.error
		}
		if code == noSuchStatement || code == duplicateStatement {
			s.unnamed.Store(true)
			again = true
		}
		if !again || visited || try == maxTries || ctx.Err() != nil {
			return s.explain(ctx, err)
		}
	}
}
