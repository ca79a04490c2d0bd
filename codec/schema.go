package codec

import "github.com/lastgood/lastgood/internal/codec"

// Schema is what a store holds, as the fields Types []UDT and Tables []Table.
// Has(step) reports whether it already shows a step's effect, and Steps returns
// the steps that create it.
type Schema = codec.Schema

// UDT is a CQL user-defined type: a Name, and its Fields in stored order. The name
// consists of lower-case letters, digits and underscores, and ends in "_t".
type UDT = codec.UDT

// Field is one field of a [UDT]: a Name, and a Type that is spelled as in Cassandra's
// system_schema.types, such as "frozen<map<text, frozen<user_t>>>".
type Field = codec.Field

// Table maps a partition and a row, both blobs, to one cell. It has a Name, and in
// Cell the name of the cell's UDT, which is empty for a blob.
type Table = codec.Table

// Step is one change to a [Schema]. No step removes or changes anything.
// CQL(keyspace) returns it as a statement. Its fields are:
//
//	Kind  StepKind
//	Type  UDT   // CreateType: the whole type. AddField: its name and the one new field.
//	Table Table // CreateTable
type Step = codec.Step

// StepKind says what a [Step] does.
type StepKind = codec.StepKind

// The kinds of [Step].
const (
	CreateType  = codec.CreateType
	AddField    = codec.AddField
	CreateTable = codec.CreateTable
)

// Catalog is all that a plan knows of a store: its Schema, and what each table has
// been written with. The zero Catalog is an empty store. MarshalText returns it as
// JSON that is made to be committed.
type Catalog = codec.Catalog

// Method is what a plan knows of one cached method: its Table, and the layouts of
// its Key and its Value.
type Method = codec.Method

// Plan is what a release needs of a store. Steps lists the changes in order, Warnings
// the stored answers that it would stop serving, and Catalog is the result. Err
// returns why any method cannot be migrated, and String the plan as a CQL script.
type Plan = codec.Plan

// ChangeError says that a field's CQL type has changed, which Cassandra cannot do.
// Its fields are the stored Type and Field, the GoType, the Old and New CQL types, and a Fix.
type ChangeError = codec.ChangeError

// NewPlan compares methods with a catalogue, and changes neither. A method that
// cannot be migrated adds no step, and does not affect the others.
func NewPlan(catalog Catalog, methods []Method) *Plan { return codec.NewPlan(catalog, methods) }
