package cell

import "github.com/lastgood/lastgood/store"

// pageSuffixBytes is what follows the resource in a page's row: PageRow, the page's name and its writer.
const pageSuffixBytes = 1 + 6 + 6

// IsPage reports whether row is a page's. No answer or floor has a row of that length.
func IsPage(row []byte) bool { return len(row)%len(ID{}) == pageSuffixBytes }

// FloorOfPage returns the put that voids, up to stamp, the answers of the resource that has a page at key.
func (d Deleter) FloorOfPage(key store.Key, stamp Stamp) store.Mutation {
	resource := len(key.Row) - pageSuffixBytes
	key.Row = append(key.Row[:resource:resource], FloorRow)
	return d.floor(key, stamp)
}
