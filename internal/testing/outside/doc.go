// Package outside extends lastgood as a stranger would. Its module path lies
// outside lastgood's, so the compiler lets it import nothing internal.
package outside
