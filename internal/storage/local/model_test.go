package local

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// A model is the true order of what a table was given, and a store to write it to.
type model struct {
	*rig
	rng       *rand.Rand
	addresses []*cell.Address
	values    map[cell.Stamp]string
	answer    map[cell.ID]cell.Stamp // the newest given
	deleted   map[cell.ID]cell.Stamp
	stored    map[cell.ID]cell.Stamp
	tombstone map[cell.ID]cell.Stamp

	calls   []*cell.Change
	writing []Job
	reading []*Read
}

func highest(stamps map[cell.ID]cell.Stamp, a *cell.Address) (stamp cell.Stamp) {
	for _, id := range covering(a) {
		stamp = max(stamp, stamps[id])
	}
	return stamp
}

func pop[T any](rng *rand.Rand, from *[]T) T {
	i := rng.IntN(len(*from))
	v := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return v
}

func (m *model) step() {
	a := m.addresses[m.rng.IntN(len(m.addresses))]
	m.calls = append(m.calls, m.change())
	switch n := m.rng.IntN(10); {
	case len(m.calls) < 4:
		return
	case n < 4:
		c := pop(m.rng, &m.calls)
		m.values[c.Stamp] = strings.Repeat(strconv.Itoa(m.rng.IntN(2)), 1+m.rng.IntN(2)*99)
		m.Put(a, []byte(m.values[c.Stamp]), c)
		m.answer[a.ID()] = max(m.answer[a.ID()], c.Stamp)
	case n < 5:
		c, scope := pop(m.rng, &m.calls), m.rng.IntN(3)
		target := []cell.Address{*a, a.Resource(), a.UserPartition()}[scope]
		m.Delete(&target, cell.Scope(scope), c)
		m.deleted[target.ID()] = max(m.deleted[target.ID()], c.Stamp)
	case n < 6:
		m.writing = append(m.writing, m.take()...)
	case n < 9:
		for i := m.rng.IntN(4); i > 0 && len(m.writing) > 0; i-- {
			m.store(pop(m.rng, &m.writing), m.rng.IntN(4) == 0)
		}
	default:
		m.read(a)
	}
	m.calls = m.calls[max(0, len(m.calls)-6):]
}

func (m *model) store(j Job, fails bool) {
	if j.Record.Value != m.values[j.Record.Stamp] {
		m.t.Fatalf("the writer got %+v", j.Record)
	}
	if id := j.Address.ID(); fails {
		j.Err = errStore
	} else {
		m.stored[id], m.tombstone[id] = max(m.stored[id], j.Record.Stamp), max(m.tombstone[id], j.Delete)
	}
	m.Finish(&j, m.now)
}

// read looks at the store now, as the reader does, and finishes later.
func (m *model) read(a *cell.Address) {
	if len(m.reading) > 1 {
		m.FinishRead(pop(m.rng, &m.reading), false)
	}
	r := m.BeginRead(a, m.now, &caller{})
	if r == nil {
		return
	}
	if r.Queued {
		m.stored[a.ID()] = max(m.stored[a.ID()], r.Local.Stamp)
	}
	if stamp := m.stored[a.ID()]; stamp > highest(m.tombstone, a) {
		r.Result = cell.Record{Value: m.values[stamp], Stamp: stamp}
	}
	m.reading = append(m.reading, r)
}

func TestMemoryNeverServesWhatIsOutdatedAndTheStoreEndsUpToDate(t *testing.T) {
	served := 0
	for seed := range uint64(200) {
		m := &model{
			rig: newRig(t, New(1<<20, int64(seed%3)*3*cachedOverhead)), rng: rand.New(rand.NewPCG(seed, 0)),
			values: map[cell.Stamp]string{},
			answer: map[cell.ID]cell.Stamp{}, deleted: map[cell.ID]cell.Stamp{},
			stored: map[cell.ID]cell.Stamp{}, tombstone: map[cell.ID]cell.Stamp{},
		}
		for i := range 8 {
			m.addresses = append(m.addresses, at(fmt.Sprint("user", i&1, " /", i&2, " ", i&4)))
		}
		for range 400 {
			m.step()
			for _, a := range m.addresses {
				var r cell.Record
				if m.rng.IntN(4) > 0 || !m.Lookup(a, 0, &r) {
					continue
				}
				if served++; r.Stamp != m.answer[a.ID()] || r.Value != m.values[r.Stamp] || r.Stamp <= highest(m.deleted, a) {
					t.Fatalf("seed %d: served %d; the newest answer is %d and delete %d",
						seed, r.Stamp, m.answer[a.ID()], highest(m.deleted, a))
				}
			}
		}
		flush := m.state.BeginFlush()
		for jobs := slices.Concat(m.writing, m.take()); len(jobs) > 0; jobs = m.take() {
			for _, j := range jobs {
				m.store(j, false)
			}
		}
		for _, a := range m.addresses {
			deleted := highest(m.deleted, a)
			if highest(m.tombstone, a) != deleted || max(m.stored[a.ID()], deleted) != max(m.answer[a.ID()], deleted) {
				t.Fatalf("seed %d: the store is behind", seed)
			}
		}
		if _, bytes, queued := m.state.Usage(); !done(flush) || bytes != 0 || queued != 0 {
			t.Fatalf("seed %d: %d writes and %d bytes are left", seed, queued, bytes)
		}
	}
	if served < 10_000 {
		t.Errorf("only %d answers were served", served)
	}
}

func TestBudgetsHoldUnderConcurrentUse(t *testing.T) {
	const limit = 64 << 10
	st := New(limit, limit)
	tables := []*Table{st.NewTable(false, func(error, int) {}), st.NewTable(false, func(error, int) {})}
	var workers sync.WaitGroup
	for worker := range uint64(8) {
		workers.Go(func() {
			rng, r := rand.New(rand.NewPCG(worker, 0)), &rig{Table: tables[worker%2], now: 1}
			for i := range 3000 {
				r.Put(at(rng.IntN(300)), make([]byte, rng.IntN(2000)), r.change())
				if i%100 == 0 {
					r.write()
				}
				if st.queue.used.Load() > limit || st.memory.used.Load() > limit {
					t.Error("over a limit")
				}
			}
		})
	}
	workers.Wait()
	var cached int64
	for _, table := range tables {
		table.Abandon()
		table.eachShard(func(s *shard) {
			for _, e := range s.entries {
				cached += e.cached
			}
		})
	}
	if memory, queue, _ := st.Usage(); queue != 0 || memory != cached || cached == 0 {
		t.Errorf("%d bytes are counted as queued, and %d as cached for %d", queue, memory, cached)
	}
}
