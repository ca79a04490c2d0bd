package cassandra_test

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/gocql/gocql"

	"github.com/lastgood/lastgood/cassandra"
	"github.com/lastgood/lastgood/middleware"
)

func ExampleOpen() {
	db, err := cassandra.Open("cassandra://db1,db2,db3:9042/lastgood?dc=east", &cassandra.Options{
		Username:  "bank",
		Password:  os.Getenv("CASSANDRA_PASSWORD"),
		Configure: func(config *gocql.ClusterConfig) { config.Timeout = 5 * time.Second },
	})
	if err != nil {
		log.Fatal(err) // the settings are wrong; a cluster that is down is no error
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = cache.Close() }()
}

func ExampleOpen_badURL() {
	_, err := cassandra.Open("cassandra://bank:secret@db1/lastgood?datacenter=east", nil)
	fmt.Println(err)
	// Output: cassandra: the URL has an unknown parameter "datacenter"; it takes dc, consistency, replication, tls, ca, cert, key, server_name
}

func ExampleFromSession() {
	config := gocql.NewCluster("db1", "db2")
	config.MaxWaitSchemaAgreement = 2 * time.Second
	session, err := config.CreateSession()
	if err != nil {
		log.Fatal(err)
	}
	db, err := cassandra.FromSession(session, "lastgood", nil)
	if err != nil {
		log.Fatal(err)
	}
	_ = db.Close() // leaves the session open
	session.Close()
}
