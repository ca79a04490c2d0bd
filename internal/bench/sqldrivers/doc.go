// Package sqldrivers tests sqlclient on real PostgreSQL and MariaDB servers that are
// stopped mid-run, directly and through sqlx and GORM.
package sqldrivers
