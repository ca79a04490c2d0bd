package classify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"
)

func TestMarksOverruleTheRest(t *testing.T) {
	rejected := &Mark{Err: context.DeadlineExceeded, Outcome: Rejected}
	for err, want := range map[error]Finding{
		rejected:                      {Outcome: Rejected, Kind: KindTimeout, Marked: true},
		&url.Error{Err: rejected}:     {Outcome: Rejected, Kind: KindTimeout, Marked: true},
		errors.Join(text{}, rejected): {Outcome: Rejected, Kind: KindTimeout, Marked: true},
		&Mark{Err: rejected}:          {Outcome: Rejected, Kind: KindTimeout, Marked: true},

		&Mark{Err: rejected, Outcome: Outage}:                  {Outcome: Outage, Kind: KindTimeout, Marked: true},
		&Mark{Err: kitError(403), Outcome: Outage}:             {Outcome: Outage, Kind: KindServer, Marked: true},
		fmt.Errorf("a: %w", &Mark{Err: text{}, Outcome: Gone}): {Gone, KindUnknown, true, true, 0},
		&Mark{text{}, Throttled, time.Minute}:                  {Throttled, KindUnknown, true, false, time.Minute},
	} {
		if got := Inspect(err); got != want {
			t.Errorf("%#v: got %+v, want %+v", err, got, want)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	date := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for value, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "60": time.Minute, date(time.Hour): time.Hour, date(-time.Hour): 0,
		"99999999999999999999999": (1<<31 - 1) * time.Second,
	} {
		if got := RetryAfter(http.Header{"Retry-After": {value}}, now); got != want {
			t.Errorf("%q: got %v, want %v", value, got, want)
		}
	}
	skewed := http.Header{"Retry-After": {date(time.Hour + time.Second)}, "Date": {date(time.Hour)}}
	if got := RetryAfter(skewed, now); got != time.Second {
		t.Errorf("with the server's clock an hour ahead: got %v", got)
	}
}
