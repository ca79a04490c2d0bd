package readiness

import (
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

const (
	// A value is fleeting if it is in use for under half of the time that the
	// samples span, and for at most maxMoment: a little more than a minute.
	maxMoment = 65 * time.Second
	// minSpan is the least time from which that is judged.
	minSpan = 2 * time.Second
)

// A usage is when one value of one part of the key was in use.
type usage struct {
	first, last cell.Time
	samples     int
}

// judgeParts names the parts of the key whose values almost never repeat, such as
// a request id, and those whose values repeat only for a moment, such as a date.
func judgeParts(samples []Sample) (unique, fleeting []string) {
	first, last := samples[0].At, samples[0].At
	usages := map[string]map[uint64]usage{}
	for _, s := range samples {
		first, last = min(first, s.At), max(last, s.At)
		for name, sum := range s.parts {
			if usages[name] == nil {
				usages[name] = map[uint64]usage{}
			}
			// A hit shows that the value was in use when its answer was stored.
			since := s.At.Add(-s.age)
			u, seen := usages[name][sum]
			if seen {
				since = min(since, u.first)
			}
			usages[name][sum] = usage{since, max(u.last, s.At), u.samples + 1}
		}
	}
	span := last.Sub(first)
	for name, values := range usages {
		n, lasting := 0, 0
		for _, u := range values {
			n += u.samples
			if u.last.Sub(u.first) >= min(span/2, maxMoment) {
				lasting += u.samples
			}
		}
		// A large set of keys also shows no value for long. But it has few repeats
		// among the samples, and those lie far apart as often as close together.
		repeats := n - len(values)
		switch {
		case repeats*50 <= n && n >= max(minSamples, len(samples)/2):
			unique = append(unique, name)
		case repeats >= max(minSamples, n/4) && lasting*50 <= n && len(values) >= 3 && span >= minSpan:
			fleeting = append(fleeting, name)
		}
	}
	return unique, fleeting
}
