// Package postgres is a store in PostgreSQL 15 or later, for services with
// several instances. It must not be the database whose outages it covers.
//
// Its tables live in a schema of their own. It works behind PgBouncer in
// transaction mode, with no setting. A server that is down, at start-up or later,
// fails calls to the store and nothing else, and the store recovers when it is back.
//
// A write is committed to the server's disk before it is acknowledged.
package postgres
