// Package codecbench compares the codec with the fastest Go serialisers and with
// gocql's own marshalling, on a small, a 1 KB and a 1,000-item value.
package codecbench
