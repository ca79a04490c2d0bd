// Package postgres is a store in PostgreSQL 15 or later, for services with
// several instances. It must not be the database whose outages it covers.
//
// Its tables live in a schema of their own. It works behind PgBouncer in
// transaction mode, with no setting. A server that is down, at start-up or later,
// fails calls to the store and nothing else, and the store recovers when it is back.
//
// A write is committed to the server's disk before it is acknowledged.
//
// Writes go in sorted transactions of 256, and concurrent reads share queries.
//
// The tests start their own PostgreSQL and PgBouncer. With LASTGOOD_POSTGRES=postgres://..., those that need
// no server of their own run on that database, in schemas named lastgood_test_*.
package postgres
