// Package operator tests what an operator sees of a store, through the adapters that wrote it.
package operator
