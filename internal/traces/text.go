package traces

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"
)

// WriteText writes the report for a terminal, without its warnings.
func (r *Report) WriteText(w io.Writer) error {
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s\n\n", r.headline())
	r.overview().writeText(&b, "")
	for _, m := range r.Methods {
		fmt.Fprintf(&b, "\n== %s ==\n", inert(m.Title()))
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
			widths[i] = max(widths[i], uniseg.StringWidth(inert(cell)))
		}
	}
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			if cell = inert(cell); n == 0 {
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

// inert quotes a name that holds anything a terminal would act on: escape
// sequences, line breaks, or marks that reorder text.
func inert(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}
