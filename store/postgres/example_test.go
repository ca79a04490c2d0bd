package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store/postgres"
)

func ExampleOpen() {
	db, err := postgres.Open("postgres://bank@127.0.0.1:5432/fallbacks?schema=payments", &postgres.Options{
		Password: os.Getenv("POSTGRES_PASSWORD"),
	})
	if err != nil {
		log.Fatal(err) // the settings are wrong; a server that is down is no error
	}
	defer db.Close() //nolint:errcheck // or hand db to middleware.New, whose cache closes it

	// Under NoDDL, this is what an operator is asked to run for a new table.
	fmt.Println(db.Script(codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: "rates", Cell: "rates_cell_t"}}))
	// Output: INSERT INTO "payments".tables VALUES (2140296553, 'rates', 'rates_cell_t') ON CONFLICT (name) DO NOTHING
}

func ExampleFromPool() {
	pool, err := pgxpool.New(context.Background(), "postgres://bank@127.0.0.1:5432/fallbacks")
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	db, err := postgres.FromPool(pool, nil)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(db.System(), db.Close())
	// Output: postgresql <nil>
}
