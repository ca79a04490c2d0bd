package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/middleware"
)

const perSecond = 50

var currencies = []string{"AUD", "BRL", "CAD", "CHF", "CNY", "GBP", "INR", "JPY", "SEK", "USD"}

// A reply is what one client got for one request.
type reply struct {
	currency, body string
	result         middleware.Result
	err            error
	took           time.Duration
}

// play runs one step through both clients, checks every answer, and prints one row.
func (d *demo) play(ctx context.Context, s step) error {
	if s.change != nil {
		if err := s.change(); err != nil {
			return err
		}
	}
	edition := d.backend.edition.Add(1)
	n := int(perSecond * s.lasts.Seconds())
	plain, wrapped := make([]reply, n), make([]reply, n)
	var wg sync.WaitGroup
	for i := range n {
		currency := currencies[i%len(currencies)]
		wg.Go(func() { plain[i] = d.get(ctx, http.DefaultTransport, currency) })
		wg.Go(func() { wrapped[i] = d.get(ctx, d.transport, currency) })
		time.Sleep(time.Second / perSecond)
	}
	wg.Wait()

	var plainAnswered int
	for _, r := range plain {
		if r.err == nil && r.body == rate(r.currency, edition) {
			plainAnswered++
		}
	}
	if err := d.check(wrapped, edition); err != nil {
		return err
	}
	d.asked, d.answered, d.plainAnswered = d.asked+n, d.answered+len(wrapped), d.plainAnswered+plainAnswered
	fmt.Fprintf(d.out, rowFormat, s.event,
		fmt.Sprintf("%d/%d", plainAnswered, n), medianWait(plain),
		fmt.Sprintf("%d/%d", len(wrapped), n), medianWait(wrapped), sources(wrapped))
	return nil
}

// check wants the current edition from the backend, and from a fallback nothing older than what the backend last gave.
func (d *demo) check(replies []reply, current int64) error {
	before := maps.Clone(d.newest)
	for _, r := range replies {
		if r.err != nil {
			return r.err
		}
		edition := before[r.currency]
		if r.result.Origin == middleware.Backend {
			edition, d.newest[r.currency] = current, current
		}
		for edition < current && r.body != rate(r.currency, edition) {
			edition++
		}
		if r.body != rate(r.currency, edition) {
			return fmt.Errorf("wrong answer for %s from the %s: %s", r.currency, r.result.Origin, r.body)
		}
	}
	return nil
}

func (d *demo) get(ctx context.Context, transport http.RoundTripper, currency string) (r reply) {
	r.currency = currency
	defer func(began time.Time) { r.took = time.Since(began) }(time.Now())
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+d.backend.addr+"/rates/"+currency, nil)
	if err != nil {
		return reply{err: err}
	}
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	r.body, r.result, r.err = string(body), httpclient.ResultOf(resp), err
	return r
}

const rowFormat = "%-18s %9s %8s %11s %8s  %s\n"

func (d *demo) printHeading() {
	fmt.Fprintf(d.out, "Two clients each ask for %d exchange rates a second. The rates change at each step.\n\n", perSecond)
	fmt.Fprintf(d.out, "%-18s %18s %20s\n", "", "plain client", "with lastgood")
	fmt.Fprintf(d.out, rowFormat, "", "answered", "median", "answered", "median", "fresh, or why it fell back")
}

func medianWait(replies []reply) string {
	sorted := slices.SortedFunc(slices.Values(replies), func(a, b reply) int { return cmp.Compare(a.took, b.took) })
	return fmt.Sprintf("%.0f ms", 1000*sorted[len(sorted)/2].took.Seconds())
}

// sources counts the replies by reason, in the order in which each reason first appeared.
func sources(replies []reply) string {
	var reasons []string
	counts := map[string]int{}
	for _, r := range replies {
		reason := cmp.Or(r.result.Reason.String(), "fresh")
		if counts[reason] == 0 {
			reasons = append(reasons, reason)
		}
		counts[reason]++
	}
	for i, reason := range reasons {
		reasons[i] = fmt.Sprint(counts[reason], " ", reason)
	}
	return strings.Join(reasons, ", ")
}
