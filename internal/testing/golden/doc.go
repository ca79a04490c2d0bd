// Package golden holds a store of each format for each back end, and the test
// that this release opens them whole. It has no API. See docs/format.md.
package golden
