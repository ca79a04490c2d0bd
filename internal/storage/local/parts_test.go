package local

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

func TestEachPartIsMergedDeletedOrCountedAndEveryFlushEnds(t *testing.T) {
	dropped := 0
	for seed := range uint64(300) {
		st, rng := New(16<<10, 0), rand.New(rand.NewPCG(seed, 0))
		other, r := newRig(t, st), &rig{t: t, now: 1, lost: map[error]int{}}
		r.Table = st.NewTable(true, func(cause error, n int) { r.lost[cause] += n })
		type part struct {
			id       cell.ID
			outdates bool
		}
		accepted, deleted := map[cell.Stamp]part{}, map[cell.ID]cell.Stamp{}
		var writing []Job
		var flushes []*Flush
		finish := func(j Job, err error) {
			if id := j.Address.ID(); err == nil {
				deleted[id] = max(deleted[id], j.Delete)
				for _, p := range j.Parts {
					delete(accepted, p.Stamp)
				}
			}
			r.finish([]Job{j}, err)
		}
		for range 300 {
			switch n := rng.IntN(40); {
			case n < 24:
				a, c, outdates := at(rng.IntN(3)), r.change(), rng.IntN(30) == 0
				if r.Append(a, cell.Record{Stamp: c.Stamp}, c, outdates) == nil {
					accepted[c.Stamp] = part{a.ID(), outdates}
				}
			case n < 34:
				other.put(rng.IntN(100), "value")
			case n < 36:
				writing = append(writing, r.take()...)
			case n < 38 && len(writing) > 0:
				finish(pop(rng, &writing), []error{nil, errStore}[rng.IntN(2)])
			case n == 38:
				other.write()
			default:
				flushes = append(flushes, st.BeginFlush())
			}
		}
		flushes = append(flushes, st.BeginFlush())
		other.write()
		for jobs := slices.Concat(writing, r.take()); len(jobs) > 0; jobs = r.take() {
			for _, j := range jobs {
				finish(j, nil)
			}
		}

		missing := 0
		for stamp, p := range accepted {
			if stamp <= deleted[p.id] {
				continue
			}
			missing++
			if p.outdates {
				t.Fatalf("seed %d: a part that outdates its range was lost", seed)
			}
		}
		if missing > r.lost[ErrQueueFull] {
			t.Fatalf("seed %d: %d parts are missing, and %d were counted", seed, missing, r.lost[ErrQueueFull])
		}
		dropped += missing
		for _, f := range flushes {
			if queued, _, _ := f.End(); queued != 0 || !done(f) {
				t.Fatalf("seed %d: a flush waits for %d writes", seed, queued)
			}
		}
		if _, bytes, queued := st.Usage(); bytes != 0 || queued != 0 {
			t.Fatalf("seed %d: %d writes and %d bytes are left", seed, queued, bytes)
		}
	}
	if dropped < 100 {
		t.Errorf("only %d parts were dropped", dropped)
	}
}
