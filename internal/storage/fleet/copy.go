package fleet

import (
	"encoding/json"

	"github.com/lastgood/lastgood/store"
)

// WithdrawalDelay is how long after a purge is stored an instance may still not know of it.
const WithdrawalDelay = maxStaleness

// OwnsPartition reports whether a partition of the catalogue is one of this package's.
func OwnsPartition(partition []byte) bool {
	switch string(partition) {
	case partitionMethods, partitionDirectives, partitionErasures, partitionClock:
		return true
	}
	return false
}

// Withdraws reports whether m, a change to the catalogue, stores a purge or the delete of a shard.
func Withdraws(m store.Mutation) bool {
	var d Directive
	return string(m.Key.Partition) == partitionDirectives && json.Unmarshal(m.Cell, &d) == nil && d.Mode == ""
}

// Rules returns the rules of any table, as of the last load.
func (b *Board) Rules(table string) *Rules {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rulesLocked(table)
}
