package traces

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/lastgood/lastgood/internal/termtext"
)

// WriteText writes the report for a terminal, without its warnings.
func (r *Report) WriteText(w io.Writer) error {
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s\n\n", r.headline())
	r.overview().writeText(&b, "")
	for _, m := range r.Methods {
		fmt.Fprintf(&b, "\n== %s ==\n", termtext.Inert(m.Title()))
		for _, t := range m.tables() {
			fmt.Fprintf(&b, "\n%s\n", t.Title)
			t.writeText(&b, "  ")
		}
	}
	_, err := b.WriteTo(w)
	return err
}

// writeText aligns columns by display width, which text/tabwriter gets wrong for CJK names.
func (t table) writeText(b *bytes.Buffer, indent string) {
	rows := append([][]string{t.Head}, t.Rows...)
	widths := make([]int, len(t.Head))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(termtext.Inert(cell)))
		}
	}
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			if cell = termtext.Inert(cell); n == 0 {
				cell = strings.ToUpper(cell)
			}
			line.WriteString(cell + strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+2))
		}
		fmt.Fprintln(b, indent+strings.TrimRight(line.String(), " "))
	}
	if t.Note != "" {
		fmt.Fprintln(b, indent+t.Note)
	}
}
