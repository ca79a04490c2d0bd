package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // zone names must work in a container that has no zoneinfo
)

const day = 24 * time.Hour

var (
	withDays = regexp.MustCompile(`^(?:(\d{1,4})d)?([\d.].*)?$`)
	// The zone is what follows the time. Go prints an abbreviation after the offset.
	timestamp = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[Tt ](\d\d?:\d\d)(:\d\d(?:[.,]\d+)?)? ?(.*)$`)
	offset    = regexp.MustCompile(`^(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?(?: [A-Z]{3,5})?$`)
)

// parseDuration is time.ParseDuration with days, and without signs.
func parseDuration(text string) (time.Duration, error) {
	if m := withDays.FindStringSubmatch(strings.ReplaceAll(text, " ", "")); m != nil && m[0] != "" {
		days, _ := strconv.Atoi(m[1]) // none is zero
		if rest, err := time.ParseDuration(cmp.Or(m[2], "0")); err == nil && rest < 10000*day {
			return time.Duration(days)*day + rest, nil
		}
	}
	return 0, fmt.Errorf("%q is not a duration; give one such as 90s, 15m, 1h30m or 2d", text)
}

// parseTime returns a time in UTC. It refuses one that could mean two instants.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	if strings.EqualFold(text, "now") {
		return now.UTC(), nil
	}
	if length, ok := strings.CutSuffix(strings.ToLower(text), "ago"); ok && !strings.Contains(text, "/") {
		d, err := parseDuration(strings.TrimSpace(length))
		return now.Add(-d).UTC(), err
	}
	m := timestamp.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, fmt.Errorf(`%q is not a date and a time; give year-month-day, the time and a zone, as in "2026-03-01 09:30 UTC", or "2h ago", or "now"`, text)
	}
	zone, err := parseZone(m[4])
	if err != nil {
		return time.Time{}, fmt.Errorf("%q %w; end it with UTC, an offset such as +01:00, or a place such as Europe/Berlin", text, err)
	}
	wall, err := time.Parse(time.DateTime, m[1]+" "+m[2]+cmp.Or(m[3], ":00"))
	if err != nil {
		return time.Time{}, err
	}

	// Around a change of the clocks, both offsets may fit, or neither.
	fits := map[time.Time]bool{}
	var found time.Time
	for _, near := range []time.Duration{-day, day} {
		_, seconds := wall.Add(near).In(zone).Zone()
		t := wall.Add(-time.Duration(seconds) * time.Second)
		if _, actual := t.In(zone).Zone(); actual == seconds {
			fits[t], found = true, t
		}
	}
	if len(fits) != 1 {
		return time.Time{}, fmt.Errorf("%q happened twice or never, as the clocks changed; give an offset such as +01:00 in place of the zone", text)
	}
	return found, nil
}

// parseZone returns an error that reads on from the time's text.
func parseZone(text string) (*time.Location, error) {
	upper := strings.ToUpper(text)
	switch m := offset.FindStringSubmatch(upper); {
	case text == "":
		return nil, errors.New("has no zone")
	case upper == "Z", upper == "UTC", upper == "GMT":
		return time.UTC, nil
	case m != nil:
		d, err := time.ParseDuration(m[1] + m[2] + "h" + cmp.Or(m[3], "0") + "m")
		return time.FixedZone(text, int(d.Seconds())), err
	case strings.Contains(text, "/"):
		if zone, err := time.LoadLocation(text); err == nil {
			return zone, nil
		}
	}
	// An abbreviation such as IST or CST stands for several zones.
	return nil, fmt.Errorf("has the zone %q, which is unknown or ambiguous", text)
}

func showTime(t time.Time) string { return t.UTC().Format(time.DateTime + " MST") }

// showDuration gives the largest unit and the next, as in 1d12h.
func showDuration(d time.Duration) string {
	d = max(d, 0).Round(time.Second)
	units := []time.Duration{day, time.Hour, time.Minute, time.Second}
	for i, unit := range units[:3] {
		if d >= unit {
			text := fmt.Sprintf("%d%c", d/unit, "dhms"[i])
			if rest := d % unit / units[i+1]; rest > 0 {
				text += fmt.Sprintf("%d%c", rest, "dhms"[i+1])
			}
			return text
		}
	}
	return d.String()
}
