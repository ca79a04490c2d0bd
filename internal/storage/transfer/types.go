package transfer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/store/storeutil"
)

// copiedField is added to a cell's type whose own fields cannot take the source's bytes.
var copiedField = codec.Field{Name: "copied", Type: "blob"}

// envelopeFields is how many fields of a cell's type come before the answer.
const envelopeFields = 4

var typeName = regexp.MustCompile(`\b\w+_t\b`)

// A schemaPlan is the steps that let the destination take a table's cells.
//
// A fleet that migrated the destination by itself has its types in today's
// order, where the source has them in the order in which fields were added over
// the years. Cassandra checks a cell against its type, so the bytes of one do not
// always fit the other. They are then kept whole in a blob field, and their layout says so.
type schemaPlan struct {
	from, to codec.Schema // to has the steps applied
	steps    []codec.Step
	fitting  map[[2]string]bool // types of the source, and those that can hold them

	// blobField is the place of copiedField in the cell's type, or zero if cells fit as they are.
	blobField int
	created   bool // the table is new to the destination
}

func findTable(s codec.Schema, name string) (codec.Table, bool) {
	i := slices.IndexFunc(s.Tables, func(t codec.Table) bool { return t.Name == name })
	if i < 0 {
		return codec.Table{}, false
	}
	return s.Tables[i], true
}

func fieldsOf(s codec.Schema, name string) []codec.Field {
	if t := storeutil.FindType(&s, name); t != nil {
		return t.Fields
	}
	return nil
}

func planSchema(from, to codec.Schema, name string) (*schemaPlan, error) {
	p := &schemaPlan{from: from, to: to, fitting: map[[2]string]bool{}}
	source, ok := findTable(from, name)
	if !ok {
		return nil, storeutil.NoTable(name)
	}
	target, exists := findTable(to, name)
	switch {
	case !exists:
		p.created = true
		ok = p.createTable(source)
	case source.Cell == "" || target.Cell == "":
		ok = source.Cell == target.Cell
	default:
		ok = p.try(func() bool { return p.fit(source.Cell, target.Cell) }) || p.useBlob(source.Cell, target.Cell)
	}
	if !ok {
		return nil, fmt.Errorf("the destination's table %s cannot hold answers; is it lastgood's?", name)
	}
	return p, nil
}

func (p *schemaPlan) apply(step codec.Step) bool {
	next, err := storeutil.Apply(p.to, step)
	if err != nil {
		return false
	}
	p.to, p.steps = next, append(p.steps, step)
	return true
}

// try takes back what change did to the plan, unless it succeeds.
func (p *schemaPlan) try(change func() bool) bool {
	before := *p
	p.fitting = maps.Clone(p.fitting)
	if change() {
		return true
	}
	*p = before
	return false
}

func (p *schemaPlan) addField(udt string, field codec.Field) bool {
	return p.apply(codec.Step{Kind: codec.AddField, Type: codec.UDT{Name: udt, Fields: []codec.Field{field}}})
}

func (p *schemaPlan) createTable(table codec.Table) bool {
	table.Cell = p.adoptAll(table.Cell)
	return p.apply(codec.Step{Kind: codec.CreateTable, Table: table})
}

func (p *schemaPlan) useBlob(source, target string) bool {
	ours, theirs := fieldsOf(p.from, source), fieldsOf(p.to, target)
	if min(len(ours), len(theirs)) <= envelopeFields || !slices.Equal(ours[:envelopeFields], theirs[:envelopeFields]) {
		return false
	}
	p.blobField = slices.Index(theirs, copiedField)
	if p.blobField >= 0 {
		return true
	}
	p.blobField = len(theirs)
	return p.addField(target, copiedField)
}

// fit reports whether the type target has the fields of source in the same
// places, once it has been given those that it lacks at its end.
func (p *schemaPlan) fit(source, target string) bool {
	if p.fitting[[2]string{source, target}] {
		return true
	}
	p.fitting[[2]string{source, target}] = true
	for i, field := range fieldsOf(p.from, source) {
		var ok bool
		if have := fieldsOf(p.to, target); i < len(have) {
			ok = have[i].Name == field.Name && p.fitAll(field.Type, have[i].Type)
		} else {
			ok = p.addField(target, codec.Field{Name: field.Name, Type: p.adoptAll(field.Type)})
		}
		if !ok {
			return false
		}
	}
	return true
}

// fitAll is fit for the types of two fields, whose UDTs may have other names.
func (p *schemaPlan) fitAll(source, target string) bool {
	return typeName.ReplaceAllString(source, "?") == typeName.ReplaceAllString(target, "?") &&
		slices.EqualFunc(typeName.FindAllString(source, -1), typeName.FindAllString(target, -1), p.fit)
}

// adoptAll respells a type of the source with the destination's names.
func (p *schemaPlan) adoptAll(cql string) string { return typeName.ReplaceAllStringFunc(cql, p.adopt) }

// adopt returns a type of the destination that holds source: the one of that
// name, or of that name and a number if it is taken by one that does not fit.
// If that cannot be created, the step that uses it fails.
func (p *schemaPlan) adopt(source string) string {
	var fields []codec.Field
	for n := 1; ; {
		name := source
		if n > 1 {
			name = fmt.Sprintf("%s_%d_t", strings.TrimSuffix(source, "_t"), n)
		}
		switch {
		case fieldsOf(p.to, name) != nil:
			if p.try(func() bool { return p.fit(source, name) }) {
				return name
			}
			n++
		case fields == nil:
			// The types inside it come first, and one of them may take the name.
			fields = append([]codec.Field{}, fieldsOf(p.from, source)...)
			for i := range fields {
				fields[i].Type = p.adoptAll(fields[i].Type)
			}
		default:
			p.apply(codec.Step{Kind: codec.CreateType, Type: codec.UDT{Name: name, Fields: fields}})
			return name
		}
	}
}
