//go:build unix

package rpcbench

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/goccy/go-json"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/sqlclient"
)

var sqlSizes = map[string]int{"small": 1, "large": 1000}

func BenchmarkSQLHealthy(b *testing.B)  { contest(b, false, sqlSizes, newSQLClient) }
func BenchmarkSQLFallback(b *testing.B) { contest(b, true, sqlSizes, newSQLClient) }

const listQuery = "SELECT id, merchant, amount, rate, settled, made_at FROM payments WHERE account = $1"

type payment struct {
	ID       int64
	Merchant string
	Amount   string
	Rate     float64
	Settled  bool
	MadeAt   time.Time
}

func listPayments(ctx context.Context, db *sql.DB, account int) (payments []payment, err error) {
	rows, err := db.QueryContext(ctx, listQuery, account)
	if err != nil {
		return nil, err
	}
	defer rows.Close() //nolint:errcheck // nothing depends on it
	for rows.Next() {
		var p payment
		if err := rows.Scan(&p.ID, &p.Merchant, &p.Amount, &p.Rate, &p.Settled, &p.MadeAt); err != nil {
			return nil, err
		}
		payments = append(payments, p)
	}
	return payments, rows.Err()
}

func newSQLClient(b *testing.B, cache *middleware.Cache, who string, items int) client {
	d := new(database)
	for i := range items {
		d.rows = append(d.rows, []driver.Value{
			int64(1000 + i), fmt.Sprint("The corner shop, branch ", i), "12.50", 1.0825, true,
			time.Unix(int64(1.7e9+i), 0).UTC(),
		})
	}
	var connector driver.Connector = d
	if who == "lastgood" {
		opts := &sqlclient.Options{IsRead: func(string) bool { return true }}
		connector = testrig.Must(sqlclient.New(cache, "bench", middleware.Shared(), d, opts))
	}
	db, s := sql.OpenDB(connector), newStack()
	b.Cleanup(func() { _ = db.Close() })
	return client{takeDown: func() { d.down = true }, read: func(ctx context.Context, key int) (int, error) {
		if who != "stack" {
			payments, err := listPayments(ctx, db, key)
			return len(payments), err
		}
		var payments []payment
		err := s.do(ctx, "payments "+strconv.Itoa(key), func(ctx context.Context) (_ []byte, err error) {
			if payments, err = listPayments(ctx, db, key); err != nil {
				return nil, err
			}
			return json.Marshal(payments)
		}, func(answer []byte) error { return json.Unmarshal(answer, &payments) })
		return len(payments), err
	}}
}

// database is its own connector and connection.
type database struct {
	driver.Conn
	rows [][]driver.Value
	down bool
}

func (d *database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d *database) Driver() driver.Driver                        { return nil }
func (d *database) Close() error                                 { return nil }

// QueryContext watches its context, as real drivers do.
func (d *database) QueryContext(ctx context.Context, _ string, _ []driver.NamedValue) (driver.Rows, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	default:
	}
	if d.down {
		return nil, syscall.ECONNREFUSED
	}
	return &rows{d.rows}, nil
}

type rows struct{ left [][]driver.Value }

var columns = []string{"id", "merchant", "amount", "rate", "settled", "made_at"}

func (r *rows) Columns() []string { return columns }
func (r *rows) Close() error      { return nil }

func (r *rows) Next(dest []driver.Value) error {
	if len(r.left) == 0 {
		return io.EOF
	}
	copy(dest, r.left[0])
	r.left = r.left[1:]
	return nil
}
