package traces

import "time"

// Report is the result of an [Analysis], and the shape of its JSON. Times are
// in UTC, and ages and latencies in seconds.
type Report struct {
	Spans int64 `json:"spans"` // of any kind
	Counts
	From        time.Time `json:"from"` // the start of the first call
	To          time.Time `json:"to"`   // the start of the last
	StepSeconds float64   `json:"step_seconds"`
	Methods     []Method  `json:"methods"` // the most affected first
	Warnings    []string  `json:"warnings,omitempty"`
}

// Counts divides calls by how they ended.
type Counts struct {
	Calls      int64 `json:"calls"`
	Backend    int64 `json:"backend"` // includes real answers that are errors
	Fallback   int64 `json:"fallback"`
	Unanswered int64 `json:"unanswered"` // the backend failed and nothing was stored
	Canceled   int64 `json:"canceled"`   // the caller gave up
}

func (c *Counts) byOutcome() [len(outcomes)]*int64 {
	return [...]*int64{&c.Backend, &c.Fallback, &c.Unanswered, &c.Canceled}
}

func (c *Counts) add(o outcome) {
	c.Calls++
	*c.byOutcome()[o]++
}

func (c *Counts) merge(d Counts) {
	c.Calls += d.Calls
	for o, n := range d.byOutcome() {
		*c.byOutcome()[o] += *n
	}
}

// Method sums up one method of one service.
type Method struct {
	Service string `json:"service"`
	Name    string `json:"method"`
	Counts
	FallbackShare float64                     `json:"fallback_share"` // of all calls, from 0 to 1
	Reasons       map[string]map[string]int64 `json:"reasons"`        // by the names in Counts, then by reason
	Tiers         map[string]int64            `json:"tiers"`
	Age           *Summary                    `json:"age_seconds,omitempty"`
	Latency       map[string]*Summary         `json:"latency_seconds"` // by the names in Counts
	OutageCount   int64                       `json:"outage_count"`
	Outages       []Outage                    `json:"outages,omitempty"` // the 100 largest, in order of time
	Roots         []Root                      `json:"roots,omitempty"`   // the most affected first
	Timeline      []Step                      `json:"timeline"`
}

// Summary describes a distribution. Its quantiles are accurate to 1%.
type Summary struct {
	Range
	P50 float64 `json:"p50"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
}

// Range holds exact extremes.
type Range struct {
	Min float64 `json:"min"`
	Max float64 `json:"max"`
}

// Outage is a run of calls that the backend failed. Its times are the starts
// of calls, and its counts cover the calls from the first failure to the last.
type Outage struct {
	Began       time.Time  `json:"began"`
	LastFailure time.Time  `json:"last_failure"`
	Ended       *time.Time `json:"ended"` // the backend's next answer; nil if the traces hold none
	Counts
	Reasons map[string]int64 `json:"reasons"`
}

// Root is an operation whose requests got a stored answer, or none, from a method.
type Root struct {
	Service   string `json:"service"`
	Operation string `json:"operation"`
	// RootMissing says that the input lacks these traces' root span, and that
	// Operation is their earliest server or consumer span instead.
	RootMissing        bool      `json:"root_missing,omitempty"`
	Requests           int64     `json:"requests"` // traces that called the method
	Stale              int64     `json:"stale"`
	Unanswered         int64     `json:"unanswered"`
	StaleExamples      []Example `json:"stale_examples,omitempty"`      // those with the oldest answers
	UnansweredExamples []Example `json:"unanswered_examples,omitempty"` // the earliest
}

// Example points to a trace.
type Example struct {
	TraceID    string    `json:"trace_id"`
	Time       time.Time `json:"time"`
	Reason     string    `json:"reason"`
	AgeSeconds *float64  `json:"age_seconds,omitempty"`
}

// Step is one step of a method's timeline.
type Step struct {
	Start time.Time `json:"start"`
	Counts
	Age *Range `json:"age_seconds,omitempty"`
}
