package sqlclient_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"

	sqlitedriver "modernc.org/sqlite"

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/sqlclient"
	"github.com/lastgood/lastgood/store/sqlite"
)

// database stands in for a driver's connector, such as pgx's stdlib.GetConnector.
type database struct{ down bool }

func (d *database) Driver() driver.Driver { return &sqlitedriver.Driver{} }

func (d *database) Connect(context.Context) (driver.Conn, error) {
	if d.down {
		return nil, errors.New("connection refused")
	}
	return d.Driver().Open(":memory:")
}

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is temporary
	store, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(store, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	backend := new(database)
	connector, err := sqlclient.New(cache, "rates", middleware.Shared(), backend, &sqlclient.Options{
		IsRead: regexp.MustCompile(`^-- name: (Get|List)`).MatchString, // as sqlc writes them
	})
	if err != nil {
		log.Panic(err)
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	db.SetMaxIdleConns(0) // so that this example's outage is met at once

	for _, backend.down = range []bool{false, true} {
		ctx, tracker := middleware.Track(context.Background())
		var rate int
		err := db.QueryRowContext(sqlclient.Read(ctx), "SELECT 400 + ?", 25).Scan(&rate)
		fmt.Println(rate, err, tracker.FellBack(), db.PingContext(ctx))
	}
	// Output:
	// 425 <nil> false <nil>
	// 425 <nil> true connection refused
}
