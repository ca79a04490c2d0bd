// Package cell says where and how one answer is stored: its address, its stamp
// and time, its sealing, and the mutations that delete it. It does no I/O and
// holds no lock. The bytes made here are the stored format: see docs/format.md.
package cell
