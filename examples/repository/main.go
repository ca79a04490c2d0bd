//go:build unix

// Command repository puts a database/sql function behind lastgood, and stops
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

	_ "github.com/lib/pq"

	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/middleware"
)

// Product is a row of the products table.
type Product struct {
	Name        string
	BasisPoints int
}

// repository knows nothing of lastgood. sql.ErrNoRows and the driver's errors
// are classified as they are.
type repository struct{ db *sql.DB }

func (r repository) Product(ctx context.Context, code string) (p Product, err error) {
	err = r.db.QueryRowContext(ctx, "SELECT name, basis_points FROM products WHERE code = $1", code).Scan(&p.Name, &p.BasisPoints)
	return p, err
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
	server, err := newPostgres(ctx)
	if err != nil {
		return err
	}
	defer server.remove()
	db, err := sql.Open("postgres", server.url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	if storeName == "" {
		storeName = filepath.Join(server.dir, "lastgood.db")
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
	products, err := middleware.NewMethod[string, Product](cache, "product", middleware.Shared(), nil)
	if err != nil {
		return err
	}
	if err := cache.Init(ctx); err != nil {
		return err
	}

	show := func(code string) {
		p, result, err := products.Do(ctx, code, repository{db}.Product)
		switch {
		case err != nil:
			fmt.Fprintf(out, "  %-8s error: %v\n", code, err)
		case result.Origin == middleware.Fallback:
			fmt.Fprintf(out, "  %-8s %s at %d bp, from the fallback, %v old\n", code, p.Name, p.BasisPoints, result.Age.Round(time.Millisecond))
		default:
			fmt.Fprintf(out, "  %-8s %s at %d bp, from the database\n", code, p.Name, p.BasisPoints)
		}
	}
	exec := func(statement string) error {
		_, err := db.ExecContext(ctx, statement)
		return err
	}

	if err := server.start(ctx); err != nil {
		return err
	}
	if err := exec(`CREATE TABLE products (code text PRIMARY KEY, name text, basis_points int);
		INSERT INTO products VALUES ('saver', 'Easy Saver', 310), ('bond', 'Two-Year Bond', 425)`); err != nil {
		return err
	}
	fmt.Fprintln(out, "PostgreSQL is up.")
	show("saver")
	show("bond")

	fmt.Fprintln(out, "The bond is withdrawn. No rows is a real answer, and deletes the stored one.")
	if err := exec("DELETE FROM products WHERE code = 'bond'"); err != nil {
		return err
	}
	show("bond")

	if err := server.stop(ctx); err != nil {
		return err
	}
	fmt.Fprintln(out, "PostgreSQL is stopped.")
	show("saver")
	show("bond")

	if err := server.start(ctx); err != nil {
		return err
	}
	if err := exec("UPDATE products SET basis_points = 295"); err != nil {
		return err
	}
	fmt.Fprintln(out, "PostgreSQL is back, with a new rate.")
	show("saver")
	return nil
}
