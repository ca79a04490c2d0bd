package main

import (
	"strings"
	"testing"
	"time"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	want := time.Date(2026, 3, 1, 8, 30, 0, 0, time.UTC)
	for _, text := range []string{
		"2026-03-01T08:30:00Z", "2026-03-01t08:30:00z", "2026-03-01T08:30Z", "2026-03-01T08:30:00.000Z", "2026-03-01 08:30:00,000 UTC",
		"2026-03-01 8:30 utc", "  2026-03-01\u00a0 08:30  GMT\r\n", "2026-03-01T09:30:00+01:00", "2026-03-01 09:30 +0100", "2026-03-01 09:30:00+01",
		"2026-03-01 14:00 +05:30", "2026-03-01 14:00 +0530", "2026-03-01 05:00 -03:30", "2026-02-28 22:30 -1000", "2026-03-01 08:00 -0030",
		"2026-03-01 09:30 UTC+1", "2026-03-01 09:30:00 +0100 CET", "2026-03-01 09:30 Europe/Berlin", "2026-03-01 02:30 America/Chicago",
		"26h ago", "1d2h ago", "1d 2h Ago", "1560m ago",
	} {
		if got, err := parseTime(text, want.Add(26*time.Hour)); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, cause := range map[string]string{
		"2026-03-01 09:30":               "has no zone",
		"2026-03-01T09:30:00":            "has no zone",
		"2026-03-01 09:30 IST":           `"IST", which is unknown or ambiguous`,
		"2026-03-01 09:30 EST":           "ambiguous",
		"2026-03-01 09:30 PM":            `"PM"`,
		"2026-03-01 09:30 +2500":         "unknown",
		"2026-03-01 09:30 Europe/Berln":  "unknown",
		"2026-10-25 02:30 Europe/Berlin": "twice or never",
		"2026-03-29 02:30 Europe/Berlin": "twice or never",
		"2026-02-30 09:30 UTC":           "day out of range",
		"2026-03-01 25:00 UTC":           "hour out of range",
		"2026-03-01":                     "the time and a zone",
		"01/03/2026 09:30 UTC":           "year-month-day",
		"1772353800":                     "year-month-day",
		"2h":                             `"2h ago"`,
		"-2h ago":                        "not a duration",
		"ago":                            "not a duration",
		"99999999d ago":                  "not a duration",
	} {
		if got, err := parseTime(text, want); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, cause)
		}
	}
}

func TestDurationsAreShownInTheirTwoLargestUnits(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 1400 * time.Millisecond: "1s", 90 * time.Second: "1m30s", time.Hour + time.Second: "1h", 36*time.Hour + time.Minute: "1d12h", 500 * day: "500d",
	} {
		if got := showDuration(d); got != want {
			t.Errorf("%v: got %s, want %s", d, got, want)
		}
	}
}
