//go:build unix

// Command repository puts a database/sql repository behind sqlclient, and stops
// its PostgreSQL server in the middle of the run. It starts that server itself,
// on loopback, and needs only PostgreSQL's programs to be installed.
//
//	go -C examples/repository run .
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/internal/testing/localpg"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/sqlclient"
)

// Product is a row of the products table.
type Product struct {
	Name        string
	BasisPoints int
}

// repository is plain database/sql, apart from the mark on its read.
type repository struct{ db *sql.DB }

func (r repository) Product(ctx context.Context, code string) (p Product, err error) {
	row := r.db.QueryRowContext(sqlclient.Read(ctx), "SELECT name, basis_points FROM products WHERE code = $1", code)
	err = row.Scan(&p.Name, &p.BasisPoints)
	return p, err
}

// openDB takes the place of sql.Open.
func openDB(cache *middleware.Cache, url string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	connector, err := sqlclient.New(cache, "products", middleware.Shared(), stdlib.GetConnector(*config), nil)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func main() {
	store := flag.String("store", "", "where answers are saved: a file, or a postgres:// or cassandra:// URL (default: a temporary file)")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, *store)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, storeName string) (err error) {
	server, err := localpg.New(ctx)
	if err != nil {
		return err
	}
	defer server.Close()

	if storeName == "" {
		dir, err := os.MkdirTemp("", "lastgood-repository-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir) //nolint:errcheck // it is temporary
		storeName = filepath.Join(dir, "lastgood.db")
	}
	store, err := storeurl.Open(storeName, true)
	if err != nil {
		return err
	}
	cache, err := middleware.New(store, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cache.Close()) }()
	db, err := openDB(cache, server.URL())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := cache.Init(ctx); err != nil {
		return err
	}

	show := func(code string) {
		ctx, tracker := middleware.Track(ctx)
		p, err := repository{db}.Product(ctx, code)
		switch {
		case err != nil:
			fmt.Fprintf(out, "  %-8s error: %v\n", code, err)
		case tracker.FellBack():
			age := tracker.Age().Round(time.Millisecond)
			fmt.Fprintf(out, "  %-8s %s at %d bp, from the fallback, %v old\n", code, p.Name, p.BasisPoints, age)
		default:
			fmt.Fprintf(out, "  %-8s %s at %d bp, from the database\n", code, p.Name, p.BasisPoints)
		}
	}
	exec := func(statement string) error {
		_, err := db.ExecContext(ctx, statement)
		return err
	}

	if err := exec(`CREATE TABLE products (code text PRIMARY KEY, name text, basis_points int);
		INSERT INTO products VALUES ('saver', 'Easy Saver', 310), ('bond', 'Two-Year Bond', 425)`); err != nil {
		return err
	}
	fmt.Fprintln(out, "PostgreSQL is up.")
	show("saver")
	show("bond")

	fmt.Fprintln(out, "The bond is withdrawn. No rows is a real answer, and replaces the stored one.")
	if err := exec("DELETE FROM products WHERE code = 'bond'"); err != nil {
		return err
	}
	show("bond")

	server.Stop()
	fmt.Fprintln(out, "PostgreSQL is stopped.")
	show("saver")
	show("bond")
	show("isa")

	if err := server.Start(ctx); err != nil {
		return err
	}
	if err := exec("UPDATE products SET basis_points = 295"); err != nil {
		return err
	}
	fmt.Fprintln(out, "PostgreSQL is back, with a new rate.")
	show("saver")
	return nil
}
