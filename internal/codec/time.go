package codec

import (
	"math"
	"strings"
	"time"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	epochDay      = 1 << 31 // 1970-01-01 as a CQL date
	secondsPerDay = 24 * 60 * 60
)

// timeUDT holds a time. A tuple would have the same bytes, but Cassandra cannot
// show one as JSON if parts are left off its end.
var timeUDT = UDT{timeName, []Field{{"at", "timestamp"}, {"nanos", "int"}, {"utc_offset", "int"}, {"zone", "text"}}}

const (
	timeName = "lastgood_time_t"
	timeCQL  = "frozen<" + timeName + ">"
)

func unixMilli(t *time.Time) (int64, *ValueError) {
	const limit = math.MaxInt64/1000 - 1
	seconds := t.Unix()
	if seconds > limit || seconds < -limit {
		return 0, &ValueError{Problem: "the time is more than 292 million years from 1970", remedy: Binary}
	}
	return seconds*1000 + int64(t.Nanosecond()/1e6), nil
}

// appendTime appends a timeUDT: milliseconds, further nanoseconds, the offset in
// seconds and the zone's name. Parts that say nothing are left off its end.
func appendTime(dst []byte, t *time.Time) ([]byte, *ValueError) {
	ms, err := unixMilli(t)
	if err != nil {
		return nil, err
	}
	nanos, zone := t.Nanosecond()%1e6, t.Location()
	if nanos == 0 && zone == time.UTC {
		return appendBigint(append32(dst, 12), uint64(ms)), nil
	}
	dst, start := begin(dst)
	dst = appendInt(appendBigint(dst, uint64(ms)), uint32(nanos))
	if zone != time.UTC {
		_, offset := t.Zone()
		name := zoneName(zone)
		if offset != int(int32(offset)) || !utf8.ValidString(name) {
			return nil, &ValueError{Problem: "the time's zone has an impossible offset or name", remedy: Timestamp}
		}
		if dst = appendInt(dst, uint32(offset)); name != "" {
			dst = appendSized(dst, name)
		}
	}
	return finish(dst, start), nil
}

// zoneName calls the local zone Local, whatever the TZ variable named it.
func zoneName(zone *time.Location) string {
	if zone == time.Local {
		return "Local"
	}
	return zone.String()
}

func decodeTime(data string, out *time.Time) *ValueError {
	if len(data) < 12 || be32(data) != 8 {
		return damaged()
	}
	t := time.UnixMilli(int64(be64(data[4:])))
	if data = data[12:]; data == "" {
		*out = t.UTC()
		return nil
	}
	var parts [3]string
	for i := range parts {
		value, rest, ok := cut(data)
		if !ok {
			rest, ok = cutNull(data)
		}
		if parts[i], data = value, rest; !ok {
			return damaged()
		}
	}
	nanos, offset, name := parts[0], parts[1], parts[2]
	if len(nanos) == 4 && be32(nanos) < 1e6 {
		t, nanos = t.Add(time.Duration(be32(nanos))), ""
	}
	switch {
	case data != "" || nanos != "":
		return damaged()
	case len(offset) == 4:
		*out = inZone(t, name, int(int32(be32(offset))))
	case offset == "" && name == "":
		*out = t.UTC()
	default:
		return damaged()
	}
	return nil
}

// inZone restores a named zone if this machine agrees about its offset at t. If
// it does not, the offset counts.
func inZone(t time.Time, name string, offset int) time.Time {
	zone := time.Local
	if name != "Local" {
		zone = loadZone(name)
	}
	if zone != nil {
		if _, here := t.In(zone).Zone(); here == offset {
			return t.In(zone)
		}
	}
	return t.In(time.FixedZone(name, offset))
}

// zones spares a read of the zone database for each time. It has room for all of it.
var zones, _ = lru.New[string, *time.Location](1024)

// loadZone returns nil for a name such as "CET", which may be a fixed zone's.
func loadZone(name string) *time.Location {
	if !strings.Contains(name, "/") || len(name) > 64 {
		return nil
	}
	zone, ok := zones.Get(name)
	if !ok {
		name = strings.Clone(name) // it was cut from a whole answer
		zone, _ = time.LoadLocation(name)
		zones.Add(name, zone)
	}
	return zone
}

func appendDate(dst []byte, t *time.Time) ([]byte, *ValueError) {
	year, month, day := t.Date()
	days := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()/secondsPerDay + epochDay
	if days < 0 || days > math.MaxUint32 {
		return nil, &ValueError{Problem: "the day is out of range for a CQL date", remedy: Binary}
	}
	return append32(dst, uint32(days)), nil
}
