// Package history stores ordered items so that any range of time that earlier
// answers cover can be answered again, from the newest of them.
//
// A [Span] is one half-open range with all its items, so "empty" differs from
// "never fetched". Spans are kept in pages, one for each node of a fixed grid
// that has sixteen children to a node. A write reads the pages around its
// range, lays the new answer over them and cuts the result again, as coarsely as
// the number of items allows. So each item is stored once, a long quiet range is
// one page, and a read costs one slice of rows for each level of the grid.
//
// # The stored spans
//
// A page's field spans is part of the stored format. It describes sorted, disjoint, half-open ranges with ten
// varints each. "Previous" is the span before, and all zeros for the first.
//
//   - 1: the backend's order (0 unknown, 1 ascending, 2 descending), plus 4 for a hole: a range whose newest
//     answer cannot be given.
//   - 2: how many of the items are in the span.
//   - 3, 4: its start less the previous end, in grid seconds and in nanoseconds.
//   - 5, 6: its end less its start, in the same way.
//   - 7, 8: its first stamp less the previous first stamp; its last stamp less its first.
//   - 9, 10: its first answer's time less its first stamp; its last answer's time less its first.
package history
