package storage

import (
	"testing"
	"time"
)

func TestBatchesShrinkOnlyWhereThatMakesThemQuicker(t *testing.T) {
	const deadline = 100 * time.Millisecond
	for name, tc := range map[string]struct {
		took        func(size int) time.Duration
		least, most int
	}{
		"a quick store":      {func(int) time.Duration { return time.Millisecond }, maxReadBatch, maxReadBatch},
		"a distant store":    {func(int) time.Duration { return 70 * time.Millisecond }, maxReadBatch, maxReadBatch},
		"a store with queue": {func(size int) time.Duration { return time.Duration(size) * 2 * time.Millisecond }, 12, 26},
	} {
		var b batchSize
		b.adjust(1, tc.took(1), false)
		for range 1000 {
			took := tc.took(b.limit())
			b.adjust(b.limit(), took, took > deadline/2)
		}
		if b.limit() < tc.least || b.limit() > tc.most {
			t.Errorf("%s: batches of %d", name, b.limit())
		}
	}
}
