package incidents

import (
	"bytes"
	"fmt"
	"math"
	"time"
)

// The plot's seconds, and its geometry in pixels.
const (
	firstSecond, lastSecond = -10, 90

	plotWidth, plotLeft, plotRight  = 760, 60, 740
	panelTop, panelHeight, panelGap = 70, 120, 50
)

// lines are in the order of the table's columns.
var lines = []struct{ name, color, dashes string }{
	{"plain client", "#777777", "2 3"},
	{"failsafe-go", "#d55e00", "7 3"},
	{"lastgood", "#0072b2", "none"},
}

type panel struct {
	title  string
	value  func(calls) figure
	ticks  []float64             // from bottom to top
	spread func(float64) float64 // of the vertical axis
}

func linear(v float64) float64 { return v }

var panels = []panel{
	{
		"Wait for a stored key, p99", func(cs calls) figure { return cs.where(isStored).latency(0.99) },
		[]float64{0.01, 0.1, 1, 10},
		math.Log10,
	},
	{
		"Stored keys answered", func(cs calls) figure { return cs.where(isStored).share(isAnswered) },
		[]float64{0, 50, 100},
		linear,
	},
	{
		"New keys answered", func(cs calls) figure { return cs.where(isNew).share(isAnswered) },
		[]float64{0, 50, 100},
		linear,
	},
	{"Answers that are fresh", func(cs calls) figure { return cs.share(isFresh) }, []float64{0, 50, 100}, linear},
}

// plot draws runs of the overload row as SVG, with a point for the calls that began in each two seconds.
func plot(runs []calls) []byte {
	var svg bytes.Buffer
	height := panelTop + len(panels)*(panelHeight+panelGap)
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" `+
		`font-size="13">`+"\n"+`<rect width="100%%" height="100%%" fill="white"/>`+"\n", plotWidth, height)
	for i, l := range lines {
		x := float64(plotLeft + 160*i)
		polyline(&svg, l.color, l.dashes, 2, x, 20, x+30, 20)
		text(&svg, x+36, 24, "start", l.name)
	}
	for i, p := range panels {
		p.draw(&svg, float64(panelTop+i*(panelHeight+panelGap)), runs)
	}
	text(&svg, (plotLeft+plotRight)/2, float64(height-12), "middle",
		"Seconds. Shaded: 450 calls a second against a capacity of 150. Otherwise 100 a second.")
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func (p panel) draw(svg *bytes.Buffer, top float64, runs []calls) {
	x := func(second float64) float64 {
		return plotLeft + (plotRight-plotLeft)*(second-firstSecond)/(lastSecond-firstSecond)
	}
	low, high := p.spread(p.ticks[0]), p.spread(p.ticks[len(p.ticks)-1])
	y := func(v float64) float64 { return top + panelHeight*(high-max(low, p.spread(v)))/(high-low) }

	fmt.Fprintf(svg, `<rect x="%.0f" y="%.0f" width="%.0f" height="%d" fill="#f3f3f3"/>`+"\n",
		x(0), top, x(standard.span().Seconds())-x(0), panelHeight)
	text(svg, plotLeft, top-10, "start", p.title)
	for _, tick := range p.ticks {
		polyline(svg, "#dddddd", "none", 1, plotLeft, y(tick), plotRight, y(tick))
		text(svg, plotLeft-6, y(tick)+4, "end", p.value(nil).format(tick))
	}
	for second := 0.0; second <= lastSecond; second += 30 {
		text(svg, x(second), top+panelHeight+16, "middle", fmt.Sprint(second))
	}
	for i, cs := range runs {
		var points []float64
		for at := firstSecond * time.Second; at < lastSecond*time.Second; at += 2 * time.Second {
			// Before the incident each key is asked for once, so there are no new ones to draw.
			if v := p.value(cs.between(at, at+2*time.Second)).value; !math.IsNaN(v) {
				points = append(points, x(at.Seconds()+1), y(v))
			}
		}
		polyline(svg, lines[i].color, lines[i].dashes, 2, points...)
	}
}

func polyline(svg *bytes.Buffer, color, dashes string, width int, points ...float64) {
	fmt.Fprintf(svg, `<polyline fill="none" stroke="%s" stroke-dasharray="%s" stroke-width="%d" points="`,
		color, dashes, width)
	for _, v := range points {
		fmt.Fprintf(svg, "%.1f ", v)
	}
	svg.WriteString(`"/>` + "\n")
}

func text(svg *bytes.Buffer, x, y float64, anchor, s string) {
	fmt.Fprintf(svg, `<text x="%.0f" y="%.0f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, s)
}
