// Package sqlclient keeps database/sql answering reads while the database is slow
// or down.
//
// [New] wraps a driver's connector, for [database/sql.OpenDB]. A query is
// protected if its context came from [Read], or if [Options.IsRead] picks it: its
// rows are saved, and served when the database fails. A query inside a
// transaction is never protected, nor is a statement that writes or locks.
//
// The key is the query's text, its arguments, and the settings that SET and USE
// have made on the connection. [middleware.Track] shows whether a query fell back.
package sqlclient
