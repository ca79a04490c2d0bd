package readiness

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/fleet"
)

// partition names where the reports of one five minutes go. An expired row is a
// tombstone to Cassandra, and every process that ever ran leaves one. So a
// partition is read only while none of its rows has expired.
func partition(table string, at cell.Time) string {
	return fmt.Sprintf("readiness/%s/%d", table, at.Sub(0)/sampleLife)
}

// Publish stores this instance's report for a table, unless it is empty.
func Publish(ctx context.Context, c *fleet.Catalog, table string, r Report) error {
	if r.Samples == 0 {
		return nil
	}
	return c.Put(ctx, partition(table, c.Clock.Now()), fmt.Sprintf("%x", c.Instance), r, 2*sampleLife)
}

// OfFleet averages, by traffic, what the instances published for a table in the
// last five minutes, and says how many they are.
func OfFleet(ctx context.Context, c *fleet.Catalog, table string) (sum Report, instances int, err error) {
	now, latest := c.Clock.Now(), map[string]Report{}
	for _, at := range []cell.Time{now.Add(-sampleLife), now} {
		entries, err := c.Scan(ctx, partition(table, at), "")
		if err != nil {
			return Report{}, 0, err
		}
		for _, e := range entries {
			var r Report
			// A damaged report hides nothing, and is soon replaced.
			if now.Sub(cell.Time(e.Stamp)) <= sampleLife && json.Unmarshal(e.Cell, &r) == nil {
				latest[string(e.Row)] = r
			}
		}
	}

	var hits, median, p95 float64
	for _, r := range latest {
		h := r.Share * r.Calls
		hits, median, p95 = hits+h, median+h*float64(r.MedianAge), p95+h*float64(r.P95Age)
		sum.Samples, sum.Calls = sum.Samples+r.Samples, sum.Calls+r.Calls
		sum.UniqueParts = append(sum.UniqueParts, r.UniqueParts...)
	}
	if hits > 0 {
		sum.Share, sum.MedianAge, sum.P95Age = hits/sum.Calls, time.Duration(median/hits), time.Duration(p95/hits)
	}
	slices.Sort(sum.UniqueParts)
	sum.UniqueParts = slices.Compact(sum.UniqueParts)
	return sum, len(latest), nil
}
