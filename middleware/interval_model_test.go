package middleware_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

// A historyModel keeps, for each slot of time, what the backend last said and when.
type historyModel struct {
	rng        *rand.Rand
	unit       time.Duration
	descending bool
	retention  time.Duration
	instances  []ledger

	backend, fetched [][]Operation
	began, ended     []time.Time
	nextID           int
	hits, expired    int
}

const modelSlots = 400

func newHistoryModel(t *testing.T, seed uint64, retention time.Duration, open func() store.Store) *historyModel {
	m := &historyModel{
		rng:        rand.New(rand.NewPCG(seed, 6)),
		unit:       []time.Duration{7*time.Hour + 1, 300 * time.Millisecond, 11 * time.Minute, 9 * day}[seed%4],
		descending: seed%3 == 0,
		retention:  retention,
		backend:    make([][]Operation, modelSlots), fetched: make([][]Operation, modelSlots),
		began: make([]time.Time, modelSlots), ended: make([]time.Time, modelSlots),
	}
	opts := &middleware.IntervalOptions{MethodOptions: middleware.MethodOptions{Retention: retention}, Order: middleware.Ascending}
	if m.descending {
		opts.Order = middleware.Descending
	}
	for range 3 {
		l := newLedger(t, open(), opts)
		testrig.Check(t, l.cache.Init(l.ctx))
		m.instances = append(m.instances, l)
	}
	for range m.rng.IntN(900) {
		m.change()
	}
	return m
}

func (m *historyModel) at(slot int) time.Time { return epoch.Add(time.Duration(slot) * m.unit) }

func (m *historyModel) change() {
	slot := m.rng.IntN(modelSlots)
	if m.nextID++; m.rng.IntN(4) == 0 {
		m.backend[slot] = nil
	} else {
		m.backend[slot] = append(slices.Clip(m.backend[slot]), Operation{m.at(slot), m.nextID})
	}
}

func (m *historyModel) span() (from, to int) {
	from = m.rng.IntN(modelSlots)
	return from, min(modelSlots, from+1+m.rng.IntN(1<<m.rng.IntN(10)))
}

func (m *historyModel) list(slots [][]Operation) []Operation {
	if slots = slices.Clone(slots); m.descending {
		slices.Reverse(slots)
	}
	return append([]Operation{}, slices.Concat(slots...)...)
}

// step makes a few overlapping fetches, whose merges race, and checks some fallbacks.
func (m *historyModel) step(t *testing.T) {
	for range 1 + m.rng.IntN(4) {
		for range m.rng.IntN(20) {
			m.change()
		}
		from, to := m.span()
		time.Sleep(time.Millisecond)
		began := time.Now()
		m.instances[m.rng.IntN(3)].fetch(m.at(from), m.at(to), m.list(m.backend[from:to]))
		for slot := from; slot < to; slot++ {
			m.fetched[slot], m.began[slot], m.ended[slot] = m.backend[slot], began, time.Now()
		}
	}
	for _, l := range m.instances {
		testrig.Check(t, l.cache.Flush(l.ctx))
	}
	for range 4 {
		from, to := m.span()
		before := time.Now()
		got, res, err := m.instances[m.rng.IntN(3)].outage(m.at(from), m.at(to))
		oldest := slices.MinFunc(m.ended[from:to], time.Time.Compare)
		// Joined neighbours may report a quarter more age, or ten seconds.
		age := before.Sub(oldest)
		most := time.Since(slices.MinFunc(m.began[from:to], time.Time.Compare))
		most += max(most/4, 10*time.Second)
		switch {
		case err != nil && !oldest.IsZero() && most < m.retention:
			t.Fatalf("slots %d to %d are covered, %v old, but missed: %+v", from, to, age, m.instances[0].cache.Stats())
		case err != nil:
			if !oldest.IsZero() {
				m.expired++
			}
		case oldest.IsZero() || age > m.retention+time.Millisecond:
			t.Fatalf("slots %d to %d were served, though %v old", from, to, age)
		case res.Age < age-time.Millisecond || res.Age > most:
			t.Fatalf("reported age %v, want from %v to %v", res.Age, age, most)
		default:
			m.hits++
			equal(t, fmt.Sprintf("slots %d to %d", from, to), got, m.list(m.fetched[from:to]))
		}
	}
}

func TestIntervalsMatchAModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				mem := memstore.New()
				m := newHistoryModel(t, seed, 4*day, func() store.Store { return mem.Open() })
				for range 80 {
					m.step(t)
					time.Sleep(time.Duration(m.rng.Int64N(int64(day) >> m.rng.IntN(3))))
				}
				if m.hits < 50 || m.expired == 0 {
					t.Fatalf("only %d hits and %d expired ranges", m.hits, m.expired)
				}
			})
		})
	}
	teststore.Each(t, func(t *testing.T, location string) {
		t.Parallel()
		const retention = 14 * time.Second
		m := newHistoryModel(t, 4, retention, func() store.Store { return teststore.Open(t, location) })
		for range 60 {
			m.step(t)
		}
		if m.hits == 0 {
			t.Fatal("nothing was served")
		}
		time.Sleep(retention)
		for range 15 {
			m.step(t)
		}
		if m.expired == 0 {
			t.Fatal("nothing expired")
		}
	})
}
