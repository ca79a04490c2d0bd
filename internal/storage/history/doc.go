// Package history stores ordered items so that any range of time that earlier
// answers cover can be answered again, from the newest of them.
//
// A [Span] is one half-open range with all its items, so "empty" differs from
// "never fetched". Spans are kept in pages, one for each node of a fixed grid
// that has sixteen children to a node. A write reads the pages around its
// range, lays the new answer over them and cuts the result again, as coarsely as
// the number of items allows. So each item is stored once, a long quiet range is
// one page, and a read costs one slice of rows for each level of the grid.
package history
