package traces

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"time"

	"github.com/lastgood/lastgood/internal/termtext"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"inert": termtext.Inert,
	"px":    func(v float64) string { return fmt.Sprintf("%.1f", v) },
}).Parse(pageSource))

// WriteHTML writes the report as one page, with no script and nothing to fetch.
func (r *Report) WriteHTML(w io.Writer) error {
	type section struct {
		Title  string
		Charts []chart
		Tables []table
	}
	var sections []section
	for _, m := range r.Methods {
		s := section{Title: m.Title(), Charts: []chart{r.originChart(m)}, Tables: m.tables()}
		if m.Age != nil {
			s.Charts = append(s.Charts, r.ageChart(m))
		}
		sections = append(sections, s)
	}
	return page.Execute(w, map[string]any{
		"Headline": r.headline(), "Warnings": r.Warnings, "Overview": r.overview(), "Sections": sections,
	})
}

// The plot area of a chart. page.html draws the labels around it.
const (
	plotWidth  = 1000.0
	plotHeight = 120.0
)

type chart struct {
	Title          string
	Legend         []string
	Boxes          []box
	XTicks, YTicks []tick
}

type box struct {
	X, Y, Width, Height float64
	Class, Tip          string
}

type tick struct {
	At    float64
	Label string
}

func (r *Report) step() time.Duration {
	return time.Duration(math.Round(r.StepSeconds*1e3)) * time.Millisecond
}

// newChart lays out the time axis, and shades the method's outages.
func (r *Report) newChart(title string, m Method) chart {
	c := chart{Title: title}
	steps := len(m.Timeline)
	layout := time.TimeOnly
	switch {
	case r.step() < time.Second:
		layout = "15:04:05.000"
	case r.step() >= day:
		layout = time.DateOnly
	case r.step() >= 5*time.Minute:
		layout = "Jan 2 15:04"
	}
	for i := 0; i < steps; i += (steps + 7) / 8 {
		c.XTicks = append(c.XTicks, tick{plotWidth * float64(i) / float64(steps), m.Timeline[i].Start.Format(layout)})
	}
	x := func(t time.Time) float64 {
		return plotWidth * t.Sub(m.Timeline[0].Start).Seconds() / r.StepSeconds / float64(steps)
	}
	for _, o := range m.Outages {
		end := plotWidth
		if o.Ended != nil {
			end = x(*o.Ended)
		}
		c.Boxes = append(c.Boxes, box{x(o.Began), -6, max(end-x(o.Began), 1), plotHeight + 6, "outage", "Outage from " + stamp(o.Began)})
	}
	return c
}

// bar adds a box to step i of n, between two heights above the axis.
func (c *chart) bar(i, n int, from, to float64, class, tip string) {
	width := plotWidth / float64(n)
	c.Boxes = append(c.Boxes, box{width * (float64(i) + 0.08), plotHeight - to, width * 0.84, to - from, class, tip})
}

func (r *Report) originChart(m Method) chart {
	c := r.newChart("Calls by origin, per "+seconds(r.StepSeconds), m)
	c.Legend = append(outcomes[:], "outage")
	var top int64
	for _, s := range m.Timeline {
		top = max(top, s.Calls+s.Calls%2)
	}
	c.YTicks = []tick{{plotHeight, "0"}, {plotHeight / 2, count(top / 2)}, {0, count(top)}}
	for i, s := range m.Timeline {
		var base float64
		for o, n := range s.byOutcome() {
			if *n > 0 {
				// One unanswered call among thousands must still show.
				height := max(plotHeight*float64(*n)/float64(top), 1)
				c.bar(i, len(m.Timeline), base, base+height, outcomes[o], fmt.Sprintf("%s: %s %s", stamp(s.Start), outcomes[o], share(*n, s.Calls)))
				base += height
			}
		}
	}
	return c
}

// ageMarks are the round ages, in seconds, at which the age axis may begin and end.
var ageMarks = []float64{0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 500 * 86400, time64Seconds}

// ageChart has a logarithmic axis, since one outage serves ages from seconds to months.
func (r *Report) ageChart(m Method) chart {
	c := r.newChart("Age of the stored answers, newest to oldest in each step", m)
	marks := ageMarks
	for len(marks) > 2 && marks[1] <= m.Age.Min {
		marks = marks[1:]
	}
	for len(marks) > 2 && marks[len(marks)-2] >= m.Age.Max {
		marks = marks[:len(marks)-1]
	}
	height := func(age float64) float64 {
		return plotHeight * math.Log(max(age, marks[0])/marks[0]) / math.Log(marks[len(marks)-1]/marks[0])
	}
	for _, mark := range marks {
		if y := plotHeight - height(mark); len(c.YTicks) == 0 || c.YTicks[len(c.YTicks)-1].At-y >= 14 {
			c.YTicks = append(c.YTicks, tick{y, seconds(mark)})
		}
	}
	for i, s := range m.Timeline {
		if a := s.Age; a != nil {
			c.bar(i, len(m.Timeline), height(a.Min)-1.5, height(a.Max)+1.5, "fallback",
				fmt.Sprintf("%s: %s to %s old", stamp(s.Start), seconds(a.Min), seconds(a.Max)))
		}
	}
	return c
}
