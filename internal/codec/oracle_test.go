package codec

import (
	"bytes"
	"math/big"
	"math/rand/v2"
	"net"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"gopkg.in/inf.v0"
)

var nativeTypes = map[string]gocql.Type{
	"boolean": gocql.TypeBoolean, "tinyint": gocql.TypeTinyInt, "smallint": gocql.TypeSmallInt, "int": gocql.TypeInt,
	"bigint": gocql.TypeBigInt, "varint": gocql.TypeVarint, "float": gocql.TypeFloat, "double": gocql.TypeDouble,
	"text": gocql.TypeText, "blob": gocql.TypeBlob, "uuid": gocql.TypeUUID, "inet": gocql.TypeInet, "decimal": gocql.TypeDecimal,
	"timestamp": gocql.TypeTimestamp, "date": gocql.TypeDate,
	"list": gocql.TypeList, "set": gocql.TypeSet, "map": gocql.TypeMap, "tuple": gocql.TypeTuple,
}

// typeInfo tells gocql of a type from the schema alone, as a server would.
func typeInfo(s Schema, cql string) gocql.TypeInfo {
	head, args := splitType(cql)
	var parts []gocql.TypeInfo
	for _, arg := range args {
		parts = append(parts, typeInfo(s, arg))
	}
	native := gocql.NewNativeType(4, nativeTypes[head], "")
	switch head {
	case "list", "set":
		return gocql.CollectionType{NativeType: native, Elem: parts[0]}
	case "map":
		return gocql.CollectionType{NativeType: native, Key: parts[0], Elem: parts[1]}
	case "tuple":
		return gocql.TupleTypeInfo{NativeType: native, Elems: parts}
	}
	i := slices.IndexFunc(s.Types, func(t UDT) bool { return t.Name == head })
	if i < 0 {
		return native
	}
	udt := gocql.UDTTypeInfo{NativeType: gocql.NewNativeType(4, gocql.TypeUDT, "")}
	for _, f := range s.Types[i].Fields {
		udt.Elements = append(udt.Elements, gocql.UDTField{Name: f.Name, Type: typeInfo(s, f.Type)})
	}
	return udt
}

// agree has gocql read a cell of ours as theirs, and us read its bytes of theirs as ours.
func agree(t *testing.T, catalog Catalog, d *dynamic, ours, theirs reflect.Value) {
	t.Helper()
	cell := reflect.New(reflect.StructOf([]reflect.StructField{
		{Name: "Layout", Type: reflect.TypeFor[int64](), Tag: `cql:"layout"`},
		{Name: "Time", Type: reflect.TypeFor[int64](), Tag: `cql:"answered_us"`},
		{Name: "Value", Type: theirs.Type(), Tag: `cql:"value"`},
	}))
	info := typeInfo(catalog.Schema, "t_cell_t").(gocql.UDTTypeInfo)
	if err := gocql.Unmarshal(info, Cell{Layout: 3, Time: 4, Value: d.write(t, ours)}.Append(nil), cell.Interface()); err != nil {
		t.Fatalf("%#v: %v", ours, err)
	}
	if got := cell.Elem(); got.Field(0).Int() != 3 || got.Field(1).Int() != 4 || !reflect.DeepEqual(got.Field(2).Interface(), theirs.Interface()) {
		t.Fatalf("gocql read %#v\nwant %#v", got, theirs)
	}

	data := append32(nil, null)
	if value := check(gocql.Marshal(info.Elements[len(envelope)].Type, theirs.Interface())); value != nil {
		data = appendSized(nil, string(value))
	}
	if got := d.read(t, d.binding.layout, data); !reflect.DeepEqual(got.Interface(), ours.Interface()) {
		t.Fatalf("we read %#v\nwant %#v", got, ours)
	}
}

func TestGocqlAgreesOnGeneratedTypes(t *testing.T) {
	for seed := range uint64(300) {
		g := generator{rand.New(rand.NewPCG(seed, 2)), true}
		var catalog Catalog
		d := deployDynamic(t, &catalog, "t", g.release(g.spec(3, true)))
		for range 3 {
			v := g.value(d.typ)
			agree(t, catalog, d, v, v)
		}
	}
}

// money has the shape of shopspring's decimal.
type money struct {
	value *big.Int
	exp   int32
}

func (m money) Coefficient() *big.Int       { return m.value }
func (m money) Exponent() int32             { return m.exp }
func (m *money) UnmarshalText([]byte) error { return nil }

func agreeOn[Ours, Theirs any](t *testing.T, ours Ours, theirs Theirs) {
	t.Helper()
	var catalog Catalog
	d := deployDynamic(t, &catalog, "t", reflect.TypeFor[Ours]())
	agree(t, catalog, d, reflect.ValueOf(&ours).Elem(), reflect.ValueOf(&theirs).Elem())
}

func TestGocqlAgreesOnTheRarerTypes(t *testing.T) {
	type (
		times struct {
			At  time.Time `cql:"at"  lastgood:",timestamp"`
			Day time.Time `cql:"day" lastgood:",date"`
		}
		parts struct {
			At     time.Time `cql:"at"`
			Nanos  int       `cql:"nanos"`
			Offset int       `cql:"utc_offset"`
			Zone   string    `cql:"zone"`
		}
	)
	day := time.Date(1961, 4, 12, 0, 0, 0, 0, time.UTC)
	at := day.Add(6*time.Hour + 7*time.Millisecond)
	agreeOn(t, times{at, day}, times{at, day})
	agreeOn(t, at.Add(89).In(time.FixedZone("MSK", 10800)), parts{at, 89, 10800, "MSK"})
	agreeOn(t, at, struct {
		At time.Time `cql:"at"`
	}{at})
	agreeOn(t, money{big.NewInt(-12345), -2}, inf.NewDec(-12345, 2))
	agreeOn(t, gocql.UUID{1, 15: 2}, gocql.UUID{1, 15: 2})
	agreeOn(t, net.IP{10, 0, 0, 1}, net.IP{10, 0, 0, 1})
	agreeOn(t, []byte{0xff}, []byte{0xff})
	agreeOn(t, uint64(1<<63), new(big.Int).Lsh(big.NewInt(1), 63))
	agreeOn(t, map[string]struct{}{"b": {}, "aa": {}}, []string{"aa", "b"})
	agreeOn(t, []*string{new("a")}, []struct{ S string }{{"a"}})
	agreeOn(t, 1+2i, struct{ Re, Im float64 }{1, 2})

	varint := gocql.NewNativeType(4, gocql.TypeVarint, "")
	for shift := range uint(70) {
		for _, sign := range []int64{-1, 1} {
			for offset := int64(-1); offset <= 1; offset++ {
				v := new(big.Int).Lsh(big.NewInt(sign), shift)
				v.Add(v, big.NewInt(offset))
				want := check(gocql.Marshal(varint, v))
				if got := appendVarint(nil, v); !bytes.Equal(got, want) || parseVarint(string(want)).Cmp(v) != 0 {
					t.Errorf("%v is %x, want %x", v, got, want)
				}
			}
		}
	}
}
