package codec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Method is what a plan knows of one cached method.
type Method struct {
	Table      string
	Key, Value *Layout // from [Key.Layout] and [Codec.Layout]
}

// Plan is what a release needs of a store, and what it would cost.
type Plan struct {
	// Steps are in the order in which they must be applied.
	Steps []Step
	// Warnings holds the Losses and the Notes of every method, each behind its table's name.
	Warnings []string
	// Methods has one entry for each method, in the order given.
	Methods []MethodPlan
	// Catalog is the catalogue once the plan has been applied.
	Catalog Catalog
	// CQL spells a step for String. Nil means no keyspace and no table options.
	CQL func(Step) string
}

// MethodPlan is one method's part of a [Plan].
type MethodPlan struct {
	Table string
	// Err says why the method cannot be migrated. If it is set, nothing below is.
	Err     error
	Binding *Binding
	// Needs lists the places in Plan.Steps of the steps that it depends on, ascending.
	Needs []int
	// Recorded says that the catalogue already has this release of the method.
	Recorded bool
	// Losses name the stored answers that the latest release serves and this one would not.
	Losses []string
	// Notes are harmless.
	Notes []string
}

// ChangeError says that a field's CQL type has changed, which Cassandra cannot do.
type ChangeError struct {
	Type     string // the stored type, such as "account_t"
	Field    string // its field
	GoType   string // the Go type that is stored in Type
	Old, New string // CQL types
	Fix      string
}

func (e *ChangeError) Error() string {
	return fmt.Sprintf(
		"field %s of %s (%s) is stored as %s and cannot become %s; %s",
		e.Field,
		e.Type,
		e.GoType,
		e.Old,
		e.New,
		e.Fix,
	)
}

// NewPlan compares methods with a catalogue, and changes neither. A method that
// cannot be migrated adds no step, and does not affect the others.
func NewPlan(catalog Catalog, methods []Method) *Plan {
	d := newDraft(catalog.Schema)
	plan := &Plan{Methods: make([]MethodPlan, len(methods))}
	releases := map[string][]Release{}
	maps.Copy(releases, catalog.Releases)

	// Methods that have a table go first, so that a new one finds their types up to date.
	var old, fresh []int
	for i, m := range methods {
		if _, exists := d.tables[m.Table]; exists {
			old = append(old, i)
		} else {
			fresh = append(fresh, i)
		}
	}
	planned := map[string]bool{}
	for _, i := range slices.Concat(old, fresh) {
		m, out := methods[i], &plan.Methods[i]
		switch {
		case planned[m.Table]:
			out.Err = errors.New("two methods have this table; give each a name of its own")
		case m.Key == nil || m.Value == nil:
			out.Err = errors.New("the method lacks the layout of its key or its value")
		default:
			*out = d.plan(m, releases[m.Table])
		}
		out.Table, planned[m.Table] = m.Table, true
		if out.Err == nil && !out.Recorded {
			releases[m.Table] = append(slices.Clip(releases[m.Table]), Release{m.Key, out.Binding.layout})
		}
	}
	for _, m := range plan.Methods {
		for _, w := range slices.Concat(m.Losses, m.Notes) {
			plan.Warnings = append(plan.Warnings, m.Table+": "+w)
		}
	}
	plan.Steps, plan.Catalog = d.steps, Catalog{d.schema(), releases}
	return plan
}

func (d *draft) plan(m Method, history []Release) MethodPlan {
	_, existed := d.tables[m.Table]
	mark := len(d.steps)
	b := &migrator{draft: d, table: m.Table, needs: map[int]bool{}, open: map[*shape]bool{}}
	var past []Release // a table that has been dropped has none
	if existed {
		past = history
	}
	binding := b.bindTable(m.Value, past)
	if b.errs != nil {
		d.undo(mark)
		return MethodPlan{Err: errors.Join(b.errs...)}
	}
	release := Release{m.Key, binding.layout}
	out := MethodPlan{
		Binding:  binding,
		Needs:    slices.Sorted(maps.Keys(b.needs)),
		Recorded: slices.ContainsFunc(history, release.same),
	}
	if !out.Recorded {
		out.Losses, out.Notes = losses(past, release), b.notes
	}
	return out
}

// losses leaves out what the latest release had already stopped serving.
func losses(past []Release, next Release) []string {
	if len(past) == 0 {
		return nil
	}
	var found []string
	latest := past[len(past)-1]
	if change := keyChange(latest.Key.root, next.Key.root); change != "" {
		found = append(found, "the key type has changed, so stored answers would no longer be found: "+change)
	}
	for _, r := range past {
		if fatal(r.Value.root, latest.Value.root) != "" {
			continue
		}
		known := compare(r.Value.root, latest.Value.root)
		for _, d := range compare(r.Value.root, next.Value.root) {
			loss := "would stop serving stored answers: " + d.String()
			if d.partial {
				loss = "would stop serving some stored answers: " + d.String()
			}
			if !slices.Contains(known, d) && !slices.Contains(found, loss) {
				found = append(found, loss)
			}
		}
	}
	return found
}

// keyChange names the first difference that gives an old call new key bytes.
func keyChange(old, next *shape) string {
	seen := map[[2]*shape]bool{}
	var walk func(old, next *shape, path *trail) string
	walk = func(old, next *shape, path *trail) string {
		if old.kind != next.kind {
			return fmt.Sprintf("%s was %s and is now %s", path, old.kind, next.kind)
		}
		if seen[[2]*shape{old, next}] {
			return ""
		}
		seen[[2]*shape{old, next}] = true
		before, after := old.index(), next.index()
		for _, m := range next.members {
			at := &trail{path, m.name}
			if path == nil {
				at.name = "key"
			}
			i, known := before[m.name]
			switch {
			case !known && !m.optional && next.named() && next.kind != kindUnion:
				return at.String() + " is new, and not marked optional"
			case !known:
			case m.optional != old.members[i].optional && next.named():
				return at.String() + " has gained or lost its optional mark"
			default:
				if change := walk(old.members[i].shape, m.shape, at); change != "" {
					return change
				}
			}
		}
		for _, m := range old.members {
			if _, kept := after[m.name]; !kept {
				return (&trail{path, m.name}).String() + " is gone"
			}
		}
		return ""
	}
	return walk(old, next, nil)
}

// Err returns each root cause once, with the tables that it stops, or nil if
// every method can be migrated. [errors.As] finds a [*ChangeError].
func (p *Plan) Err() error {
	var causes []error
	tables := map[string][]string{}
	for _, m := range p.Methods {
		errs := []error{m.Err}
		if joined, ok := m.Err.(interface{ Unwrap() []error }); ok {
			errs = joined.Unwrap()
		}
		for _, err := range errs {
			if err == nil {
				continue
			}
			if tables[err.Error()] == nil {
				causes = append(causes, err)
			}
			tables[err.Error()] = append(tables[err.Error()], m.Table)
		}
	}
	for i, err := range causes {
		causes[i] = fmt.Errorf("%s: %w", strings.Join(tables[err.Error()], ", "), err)
	}
	return errors.Join(causes...)
}

// String returns the plan as a CQL script, with refusals and warnings as comments.
func (p *Plan) String() string {
	var b strings.Builder
	comment := func(label, text string) {
		for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			fmt.Fprintf(&b, "-- %s: %s\n", label, line)
		}
	}
	if err := p.Err(); err != nil {
		comment("refused", err.Error())
	}
	for _, w := range p.Warnings {
		comment("warning", w)
	}
	if len(p.Steps) == 0 {
		b.WriteString("-- The schema needs no change.\n")
	}
	for _, step := range p.Steps {
		if b.Len() > 0 {
			b.WriteByte('\n')
		}
		if p.CQL != nil {
			b.WriteString(p.CQL(step) + ";\n")
		} else {
			b.WriteString(step.CQL("") + ";\n")
		}
	}
	return b.String()
}
