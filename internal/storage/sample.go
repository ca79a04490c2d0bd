package storage

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/internal/storage/local"
	"github.com/lastgood/lastgood/internal/storage/readiness"
)

const (
	concurrentSamples = 16
	maxWaitingSamples = 2048
	// maxHold is how long a call's own answer waits in the queue for its sample to
	// see what was stored before. Other keys, and deletes, never wait.
	maxHold = 250 * time.Millisecond
)

// sampleRunner bounds the samples that read the store.
type sampleRunner struct {
	waiting atomic.Int32
	slots   chan struct{}
}

// untracedKey marks the context of a sample, which is part of no call's trace.
type untracedKey struct{}

// Sample counts a call, and returns nil for most. The others go to CheckSample.
func (t *Table) Sample(now Time) *Sample { return t.sampler.Pick(now) }

// CheckSample finishes the sample of a call for a, which is nil if the call has no
// key. It comes before the call saves its answer. parts are those of the key, by name.
func (t *Table) CheckSample(sample *Sample, parts map[string]string, a *Address) {
	// Past its grace, an entry in memory is served only if the store answers.
	var r Record
	if a == nil || t.local.Lookup(a, sample.At.Add(-t.storage.MemoryGrace), &r) {
		sample.SetParts(parts)
		t.record(sample, readiness.Finding{Hit: a != nil && t.wouldServe(&r, sample.At), At: r.At})
		return
	}
	address, stamp := *a, t.storage.Stamp(a, t.Now())
	t.runSample(sample, parts, a, func(ctx context.Context, pin *local.Pin) readiness.Finding {
		read := &local.Read{Address: address}
		if _, err := t.compare(ctx, []*local.Read{read}); err != nil {
			return readiness.Finding{}
		}
		r := &read.Result
		hit := r.Stamp > max(pin.HiddenUpTo(), read.Floor) && t.wouldServe(r, t.Now())
		return readiness.Finding{Hit: hit, At: r.At, Newer: r.Stamp > stamp}
	})
}

// RunSample finishes a sample with check, in the background.
func (t *Table) RunSample(sample *Sample, parts map[string]string, a *Address, check readiness.Check) {
	t.runSample(sample, parts, a, func(ctx context.Context, _ *local.Pin) readiness.Finding { return check(ctx) })
}

func (t *Table) runSample(
	sample *Sample, parts map[string]string, a *Address, check func(context.Context, *local.Pin) readiness.Finding,
) {
	s := t.storage
	if s.samples.waiting.Load() >= maxWaitingSamples {
		return
	}
	s.samples.waiting.Add(1)
	sample.SetParts(parts)
	pin := t.local.Pin(a)
	pin.Hold()
	hold := time.AfterFunc(maxHold, pin.Unhold)
	finish := func() {
		hold.Stop()
		pin.Release()
		s.samples.waiting.Add(-1)
	}
	started := s.start(func() {
		defer finish()
		ctx, cancel := context.WithTimeout(context.WithValue(s.life, untracedKey{}, true), s.ReadTimeout)
		defer cancel()
		select {
		case s.samples.slots <- struct{}{}:
			defer func() { <-s.samples.slots }()
		case <-ctx.Done():
			t.record(sample, readiness.Finding{})
			return
		}
		err := guard(func() error {
			// Without the hold, what is newer than the call may be its own answer.
			if f := check(ctx, pin); !f.Newer || pin.Holding() {
				t.record(sample, f)
			}
			return nil
		})
		if err != nil {
			s.Logger.Error("lastgood: a readiness sample failed", "cause", err)
		}
	})
	if !started {
		finish()
	}
}

func (t *Table) record(sample *Sample, f readiness.Finding) {
	t.sampler.Record(sample, f.At, f.Hit && t.MigrationErr() == nil)
}

// Readiness sums up the samples of the last few minutes.
func (t *Table) Readiness(now Time) Readiness { return t.sampler.Report(now) }

func (t *Table) warnOfParts(r Readiness) {
	if t.warnedOfParts || len(r.UniqueParts) == 0 {
		return
	}
	t.warnedOfParts = true
	t.storage.Logger.Warn("lastgood: few calls could be answered in an outage, and these parts of the key never repeat, "+
		"or only for a moment; unless the cache is still filling, leave out those that change neither the answer "+
		"nor who may see it",
		"method", t.Name, "share", r.Share, "parts", r.UniqueParts)
}

// FleetReadiness averages, by traffic, what the instances last published for a
// table, and says how many they are.
func (s *Storage) FleetReadiness(ctx context.Context, table string) (sum Readiness, instances int, err error) {
	err = s.WhileOpen(ctx, func(ctx context.Context) (err error) {
		sum, instances, err = readiness.OfFleet(ctx, s.catalog, table)
		return err
	})
	return sum, instances, err
}
