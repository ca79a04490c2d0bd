package traces

import (
	"bytes"
	gocmp "cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var epoch = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

// call prints as a span of stdouttrace. With a name and no origin it is a root span.
type call struct {
	trace, span, second                   int
	name, service, method, origin, reason string
	age                                   float64
}

func (c call) String() string {
	parent, attributes := 0, map[string]any{}
	if c.origin != "" {
		parent, attributes = 1, map[string]any{
			"lastgood.method": gocmp.Or(c.method, "m"), "lastgood.origin": c.origin, "lastgood.reason": c.reason, "lastgood.age": c.age,
		}
	}
	start := epoch.Add(time.Duration(c.second) * time.Second)
	b, _ := json.Marshal(map[string]any{
		"Name": c.name, "StartTime": start, "EndTime": start.Add(time.Millisecond), "Attributes": attributes,
		"SpanContext": map[string]string{"TraceID": fmt.Sprintf("%032x", c.trace), "SpanID": fmt.Sprintf("%016x", c.span)},
		"Parent":      map[string]string{"SpanID": fmt.Sprintf("%016x", parent)},
		"Resource":    map[string]string{"service.name": gocmp.Or(c.service, "s")},
	})
	return string(b) + "\n"
}

func TestOutageBoundaries(t *testing.T) {
	// A letter a second: backend, fallback, unanswered, reversed, canceled, gone, or no call.
	kinds := map[rune]call{
		'b': {origin: "backend"}, 'f': {origin: "fallback", reason: "outage"}, 'u': {origin: "none", reason: "open"},
		'r': {origin: "fallback", reason: "reversed"}, 'c': {origin: "none", reason: "canceled"}, 'g': {origin: "backend", reason: "gone"},
	}
	for calls, want := range map[string]string{
		"bbrcgb":     "",
		"bffub":      "1-4/0 ",
		"bfcrg":      "1-4/0 ",
		"fbbfb":      "0-4/2 ",
		"fbbbfb":     "0-1/0 4-5/0 ",
		"f........f": "0-?/0 ",
		"fb......fr": "0-1/0 8-?/0 ",
	} {
		var input string
		for i, letter := range calls {
			if c, ok := kinds[letter]; ok {
				c.trace, c.second = 100-i, i
				input = c.String() + input
			}
		}
		r, err := analyse(New(&Options{Gap: 3 * time.Second}), input)
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for _, o := range r.Methods[0].Outages {
			ended := "?"
			if o.Ended != nil {
				ended = fmt.Sprint(o.Ended.Sub(epoch).Seconds())
			}
			got += fmt.Sprintf("%v-%s/%d ", o.Began.Sub(epoch).Seconds(), ended, o.Backend)
		}
		if got != want {
			t.Errorf("%s: began-ended/answers = %q, want %q", calls, got, want)
		}
	}
}

func TestRootsAreJoinedInAnyOrderAndThroughTheDisk(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var lines []string
	want := map[string][3]int64{} // requests, stale, unanswered
	for trace := 1; trace <= 600; trace++ {
		root := "(unknown)"
		if rng.IntN(10) > 0 {
			root = fmt.Sprint("op", rng.IntN(4))
			lines = append(lines, call{trace: trace, span: 1, name: root}.String())
		}
		seen := map[string][3]int64{}
		for span := range rng.IntN(5) {
			origin := rng.IntN(3)
			c := call{
				trace: trace, span: span + 2, second: rng.IntN(5000), service: fmt.Sprint("s", rng.IntN(2)),
				origin: []string{"backend", "fallback", "none"}[origin], age: float64(rng.IntN(9)),
			}
			flags := seen[c.service]
			flags[0], flags[origin] = 1, 1
			seen[c.service] = flags
			lines = append(lines, c.String())
		}
		for service, flags := range seen {
			sum := want[service+root]
			want[service+root] = [3]int64{sum[0] + flags[0], sum[1] + flags[1], sum[2] + flags[2]}
		}
	}
	inMemory := report(t, strings.Join(lines, ""))
	got := map[string][3]int64{}
	for _, m := range inMemory.Methods {
		for _, r := range m.Roots {
			got[m.Service+r.Operation] = [3]int64{r.Requests, r.Stale, r.Unanswered}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	for _, limit := range []int{7, 100, len(lines)} {
		rng.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		a := New(nil)
		a.byTrace.limit = limit
		spilled, err := analyse(a, strings.Join(lines[:500], ""), strings.Join(lines[500:], ""))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(inMemory, spilled); diff != "" {
			t.Errorf("in runs of %d: %s", limit, diff)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("temporary files are left: %v", left)
	}

	t.Setenv("TMPDIR", filepath.Join(dir, "missing"))
	a := New(nil)
	a.byTrace.limit = 7
	if _, err := analyse(a, strings.Join(lines, "")); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("with nowhere to spill: %v", err)
	}
}

func TestEndlessOperationNamesAreFolded(t *testing.T) {
	a := New(nil)
	for i := range uint64(maxOperations + 5) {
		r := record{trace: traceID{lo: i + 1}, start: 1}
		_ = a.add(r, label{"s", fmt.Sprint("GET /users/", i)})
		r.role, r.outcome = roleCall, fromFallback
		_ = a.add(r, label{"s", "m"})
	}
	r, err := analyse(a)
	if err != nil {
		t.Fatal(err)
	}
	roots := r.Methods[0].Roots
	if len(roots) != maxOperations+1 || roots[0].Operation != otherOperations || roots[0].Stale != 5 || len(r.Warnings) != 1 {
		t.Errorf("got %d roots, the first %+v, and warnings %q", len(roots), roots[0], r.Warnings)
	}
}

func TestQuantilesAreNearestRanks(t *testing.T) {
	for _, n := range []int{1, 2, 3, 10, 100, 1234} {
		var d distribution
		for i := range n {
			d.add(float64(i + 1))
		}
		s := d.summary()
		for percent, got := range map[int]float64{50: s.P50, 95: s.P95, 99: s.P99} {
			if want := float64((n*percent + 99) / 100); got < want*0.989 || got > want*1.011 {
				t.Errorf("p%d of 1..%d = %v, want %v", percent, n, got, want)
			}
		}
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "<script>alert(1)</script>\"\x1b[2J\u009b\u202e\nx"
	r := report(t, call{trace: 1, span: 1, name: name, service: name}.String()+
		call{trace: 1, span: 2, method: name, service: name, origin: "fallback", reason: name}.String())
	var text, html bytes.Buffer
	if err := gocmp.Or(r.WriteText(&text), r.WriteHTML(&html)); err != nil {
		t.Fatal(err)
	}
	if s := text.String(); strings.ContainsAny(s, "\x1b\u009b\u202e") || strings.Contains(s, "\nx") || !strings.Contains(s, `\x1b[2J`) {
		t.Errorf("the terminal gets %q", s)
	}
	if s := html.String(); strings.Contains(s, "<script") || strings.Contains(s, "\u202e") || !strings.Contains(s, "&lt;script&gt;") {
		t.Errorf("the page has %q", s)
	}
}

func TestThePageHasBothChartsAndFetchesNothing(t *testing.T) {
	var html bytes.Buffer
	if err := report(t, exports(t)["otlp"]).WriteHTML(&html); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{
		"<svg": 4, `<rect class="unanswered"`: 2, `<rect class="outage"`: 4, "09:00:30.000: 1 d to 1 d old": 1,
		"NaN": 0, "Inf": 0, "ZgotmplZ": 0, "src=": 0, "href=": 0, "url(": 0,
	} {
		if got := strings.Count(html.String(), text); got != want {
			t.Errorf("%q appears %d times, want %d", text, got, want)
		}
	}
}

func TestSharesNeverHideAFailure(t *testing.T) {
	for want, got := range map[string]string{
		"0": share(0, 9), "1 (<0.1%)": share(1, 1e6), "999999 (>99.9%)": share(999999, 1e6), "9 (100.0%)": share(9, 9),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSheddingAndDisguisedOutagesAreNamed(t *testing.T) {
	var input string
	for i, c := range []call{
		{origin: "fallback", reason: "shed"},
		{origin: "fallback", reason: "false_success"},
		{origin: "none", reason: "false_not_found"},
		{origin: "backend", reason: "false_not_found"}, // no evidence that the outage is over
		{origin: "backend"},
	} {
		c.trace, c.second = i+1, i
		input += c.String()
	}
	r := report(t, input)
	outages, want := r.Methods[0].Outages, map[string]int64{"shed": 1, "false_success": 1, "false_not_found": 2}
	if len(outages) != 1 || !cmp.Equal(outages[0].Reasons, want) || outages[0].Ended.Sub(epoch) != 4*time.Second {
		t.Errorf("got the outages %+v", outages)
	}
	var text, page bytes.Buffer
	if err := gocmp.Or(r.WriteText(&text), r.WriteHTML(&page)); err != nil {
		t.Fatal(err)
	}
	for _, out := range []string{text.String(), page.String()} {
		if !strings.Contains(out, "false_not_found 2, false_success 1, shed 1") {
			t.Errorf("the reasons are missing from\n%s", out)
		}
	}
}
