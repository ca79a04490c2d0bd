package policy

import (
	"sync"
	"sync/atomic"
)

const strikeSlots = 256

// Strikes finds the keys that fail while others are answered. A key's strikes are
// its failures with an answer between each and the next, so a whole outage is one
// strike, however long. An answer for the key clears them. It remembers a few
// hundred keys, is safe for concurrent use, and takes no lock for an answer.
type Strikes struct {
	slots atomic.Pointer[[strikeSlots]strikeSlot] // nil until the first failure

	// round is odd from a failure until the next answer, which ends the round.
	round atomic.Uint64
	mu    sync.Mutex // for failures
}

type strikeSlot struct {
	key     atomic.Uint64
	strikes atomic.Int32
	round   uint64 // of the last strike
}

// Answered notes an answer for key.
func (s *Strikes) Answered(key uint64) {
	slots := s.slots.Load()
	if slots == nil {
		return
	}
	s.EndRound()
	if slot := &slots[key%strikeSlots]; slot.key.Load() == key && slot.strikes.Load() != 0 {
		slot.strikes.Store(0)
	}
}

// EndRound makes the next failure of each key another strike.
func (s *Strikes) EndRound() {
	if round := s.round.Load(); round%2 == 1 {
		s.round.CompareAndSwap(round, round+1)
	}
}

// Failed notes a failure of key, and returns its strikes.
func (s *Strikes) Failed(key uint64) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots.Load() == nil {
		s.slots.Store(new([strikeSlots]strikeSlot))
	}
	round := s.round.Or(1) | 1
	slot := &s.slots.Load()[key%strikeSlots]
	if slot.key.Swap(key) != key {
		slot.strikes.Store(0)
	}
	if slot.round != round || slot.strikes.Load() == 0 {
		slot.round = round
		slot.strikes.Add(1)
	}
	return int(slot.strikes.Load())
}

// Of returns the strikes of key.
func (s *Strikes) Of(key uint64) int {
	if slots := s.slots.Load(); slots != nil && slots[key%strikeSlots].key.Load() == key {
		return int(slots[key%strikeSlots].strikes.Load())
	}
	return 0
}
