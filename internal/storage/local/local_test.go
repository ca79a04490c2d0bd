package local

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

var errStore = errors.New("the store failed")

// A rig is one table, and a clock that ticks at each change.
type rig struct {
	*Table
	t    testing.TB
	now  cell.Time
	lost map[error]int
}

func newRig(t testing.TB, st *State) *rig {
	r := &rig{t: t, now: cell.TimeOf(time.Now()), lost: map[error]int{}}
	r.Table = st.NewTable(false, func(cause error, n int) { r.lost[cause] += n })
	return r
}

// at returns the address of "resource", or of "user resource variant".
func at(name any) *cell.Address {
	var a cell.Address
	words := strings.Fields(fmt.Sprint(name))
	l := cell.NewLocator(cell.NewHasher(nil), "t", len(words) > 1)
	if len(words) == 1 {
		l.Locate(append(l.BeginKey(nil, ""), words[0]...), cell.NoVariant, "", &a)
		return &a
	}
	key := append(l.BeginKey(nil, words[0]), words[1]...)
	l.Locate(append(key, words[2]...), len(key), words[0], &a)
	return &a
}

func (r *rig) change() *cell.Change {
	r.now++
	return &cell.Change{Stamp: cell.Stamp(r.now), At: r.now, Now: r.now}
}

func (r *rig) put(name any, value string) { r.Put(at(name), []byte(value), r.change()) }

func (r *rig) want(name any, value string) {
	r.t.Helper()
	var got cell.Record
	if r.Lookup(at(name), 0, &got); got.Value != value {
		r.t.Fatalf("%v is %q, want %q", name, got.Value, value)
	}
}

func (r *rig) take() []Job {
	quota := &Quota{Jobs: math.MaxInt, Bytes: math.MaxInt64}
	jobs, _ := r.TakeWrites(r.TakeDeletes(nil, quota), quota, r.now)
	return jobs
}

func (r *rig) finish(jobs []Job, err error) []Job {
	for i := range jobs {
		jobs[i].Err = err
		r.Finish(&jobs[i], r.now)
	}
	return jobs
}

func (r *rig) write() []Job { return r.finish(r.take(), nil) }

func done(f *Flush) bool {
	select {
	case <-f.Done():
		return true
	default:
		return false
	}
}

type caller struct{ got []cell.Record }

func (w *caller) Deliver(r *Read) { w.got = append(w.got, r.Result) }

func TestASlowAnswerIsNotServedAfterWhatBeatItHasLeftMemory(t *testing.T) {
	for name, newer := range map[string]func(*rig, *cell.Address){
		"answer":   func(r *rig, a *cell.Address) { r.Put(a, []byte("new"), r.change()) },
		"delete":   func(r *rig, a *cell.Address) { r.Delete(a, cell.ScopeVariant, r.change()) },
		"resource": func(r *rig, a *cell.Address) { r.Delete(new(a.Resource()), cell.ScopeResource, r.change()) },
		"user":     func(r *rig, a *cell.Address) { r.Delete(new(a.UserPartition()), cell.ScopeUserPartition, r.change()) },
	} {
		t.Run(name, func(t *testing.T) {
			r, a := newRig(t, New(1<<20, 0)), at("ann /cards en")
			slow := r.change()
			newer(r, a)
			r.write()
			r.Put(a, []byte("slow"), slow)
			r.want("ann /cards en", "")
			r.put("ann /cards en", "later")
			r.want("ann /cards en", "later")
		})
	}
}

func TestOneDeleteHidesAllThatItCoversAndLeavesNothingBehind(t *testing.T) {
	r := newRig(t, New(64<<20, 1<<20))
	for _, name := range []string{"ann /cards en", "ann /cards fr", "bob /cards en"} {
		r.put(name, "v")
	}
	r.write()
	r.Delete(new(at("ann /cards en").Resource()), cell.ScopeResource, r.change())
	for i := range 50_000 {
		r.Delete(new(at(fmt.Sprint("bob ", i, " en")).Resource()), cell.ScopeResource, r.change())
	}
	r.write()
	r.want("ann /cards en", "")
	r.want("ann /cards fr", "")
	r.want("bob /cards en", "v")
	held := 0
	r.eachShard(func(s *shard) { held += len(s.entries) + len(s.groups) + len(s.tombstones) })
	if held > 7 {
		t.Errorf("three answers take %d objects", held)
	}
}

func TestAReadThatOverlapsALocalWriteIsNeitherJoinedNorKept(t *testing.T) {
	r, w := newRig(t, New(1<<20, 1<<20)), &caller{}
	stored := cell.Record{Value: "stored", Stamp: r.change().Stamp}
	read := r.BeginRead(at("k"), r.now, w)
	if r.BeginRead(at("k"), r.now, w) != nil {
		t.Fatal("the second caller did not join")
	}
	r.Delete(at("k"), cell.ScopeVariant, r.change())
	r.write()
	later := r.BeginRead(at("k"), r.now, w)
	if later == nil {
		t.Fatal("a caller joined a read from before the delete")
	}
	read.Result = stored
	r.FinishRead(read, false)
	r.FinishRead(later, false)
	if len(w.got) != 3 || w.got[0].Stamp != 0 || w.got[1].Stamp != 0 {
		t.Errorf("the callers got %+v", w.got)
	}
	r.want("k", "")
}

func TestTheTableThatHoldsTheMostGivesWay(t *testing.T) {
	st := New(1<<20, 1<<20)
	burst, quiet := newRig(t, st), newRig(t, st)
	for i := range 200 {
		quiet.put(i, "before")
		quiet.Delete(at(-1-i), cell.ScopeVariant, quiet.change())
	}
	for i := range 2 * minDeletes {
		burst.Delete(at(-1-i), cell.ScopeVariant, burst.change())
	}
	for i := range 10_000 {
		burst.put(i, "v")
	}
	for i := 200; i < 1000; i++ {
		quiet.put(i, "after")
		quiet.Delete(at(-1-i), cell.ScopeVariant, quiet.change())
	}
	if len(quiet.lost) > 0 || burst.lost[ErrQueueFull] == 0 || burst.lost[ErrWideDelete] == 0 {
		t.Errorf("the quiet table lost %v, and the other %v", quiet.lost, burst.lost)
	}
	if jobs := quiet.write(); len(jobs) != 2000 {
		t.Errorf("the quiet table wrote %d", len(jobs))
	}
	quiet.want(0, "before")
	quiet.want(999, "after")
}

func TestDeletesWithNoRoomAreWidenedInFewShards(t *testing.T) {
	r := newRig(t, New(1<<10, 0))
	const n = minDeletes + minDeletes/8
	var flush *Flush
	stamps := map[cell.ID]cell.Stamp{}
	for i := range n {
		c := r.change()
		r.Delete(at(i), cell.ScopeVariant, c)
		if stamps[at(i).ID()] = c.Stamp; i == minDeletes-1 {
			flush = r.state.BeginFlush()
		}
	}
	floors, exact := map[int]cell.Stamp{}, map[cell.ID]bool{}
	var wide []Job
	for _, j := range r.take() {
		if j.Scope == cell.ScopeShard {
			floors[j.Address.Shard()], wide = j.Delete, append(wide, j)
		} else {
			exact[j.Address.ID()] = true
			r.Finish(&j, r.now)
		}
	}
	for i := range n {
		if a := at(i); !exact[a.ID()] && floors[a.Shard()] < stamps[a.ID()] {
			t.Fatalf("delete %d was lost", i)
		}
	}
	if len(floors) == 0 || len(floors) > 10 || len(exact) > minDeletes {
		t.Errorf("%d shards were widened and %d deletes kept, for an eighth too many", len(floors), len(exact))
	}
	if done(flush) {
		t.Error("Flush did not wait for the wide deletes")
	}
	if r.finish(wide, nil); !done(flush) {
		t.Error("Flush is still waiting")
	}
}

func TestFlushWaitsForTheDeleteThatReplacedItsAnswer(t *testing.T) {
	r := newRig(t, New(1<<20, 0))
	r.put("k", "v")
	flush := r.state.BeginFlush()
	r.Delete(at("k"), cell.ScopeVariant, r.change())
	if r.finish(r.take(), errStore); done(flush) {
		t.Fatal("Flush ended while the store may have an older answer")
	}
	if r.write(); !done(flush) {
		t.Fatal("Flush is still waiting")
	}
}

func TestOnlyAnUnchangedAnswerOfAboutTheSameAgeWaits(t *testing.T) {
	r := newRig(t, New(1<<20, 0))
	writes := func(value string, age time.Duration) int {
		c := r.change()
		c.At = c.At.Add(-age)
		r.Put(at("k"), []byte(value), c)
		return len(r.write())
	}
	got := []int{writes("a", time.Hour), writes("a", time.Hour), writes("a", 0), writes("a", 0), writes("b", 0)}
	r.Delete(at("k"), cell.ScopeVariant, r.change())
	r.write()
	if got = append(got, writes("b", 0)); fmt.Sprint(got) != "[1 0 1 0 1 1]" {
		t.Errorf("writes made at once: %v", got)
	}
}

func TestTheLRUTierEvictsWhatWasUsedLongestAgo(t *testing.T) {
	r := newRig(t, New(1<<20, 100*(cachedOverhead+1)))
	for i := range 1000 {
		r.put(i, "v")
		r.write()
		r.want(0, "v")
	}
	r.want(900, "")
	r.want(901, "v")
}

func TestAKeyThatChangesFasterThanItIsWrittenAllocatesNothing(t *testing.T) {
	r := newRig(t, New(1<<20, 1<<20))
	a, value, c := at("k"), make([]byte, 1<<10), r.change()
	r.Put(a, value, c)
	allocs := testing.AllocsPerRun(100, func() {
		c.Stamp++
		value[0]++
		r.Put(a, value, c)
	})
	last := string(value)
	value[0]++
	if jobs := r.write(); allocs != 0 || jobs[0].Record.Value != last {
		t.Errorf("%v allocations, and version %d was written", allocs, jobs[0].Record.Value[0])
	}
}

func TestAnUnchangedPutAndAHitAllocateNothing(t *testing.T) {
	r := newRig(t, New(1<<20, 1<<20))
	a, value, c := at("k"), make([]byte, 1<<10), r.change()
	r.Put(a, value, c)
	r.write()
	var into cell.Record
	allocs := testing.AllocsPerRun(100, func() {
		c.Stamp++
		r.Put(a, value, c)
		r.Lookup(a, 0, &into)
	})
	if allocs != 0 || into.Stamp != c.Stamp {
		t.Errorf("%v allocations; stamp %d, want %d", allocs, into.Stamp, c.Stamp)
	}
}
