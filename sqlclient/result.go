package sqlclient

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"sync"
	"time"
)

// result is the stored form of a query's rows. Its fields, and those of the types
// in it, are part of the stored format.
type result struct {
	Sets []resultSet
	Data []byte // the values of every row of every set, as appendValue writes them
}

type resultSet struct {
	Columns []column
	Rows    int
}

// column is all that [sql.ColumnType] reports. Names need not be UTF-8.
type column struct {
	Name         string `lastgood:",blob"`
	DatabaseType string `lastgood:",blob"`
	ScanType     string // see scanTypeName

	Length, Precision, Scale                       int64
	HasLength, HasPrecision, Nullable, HasNullable bool
}

// describe returns the columns of the current set. What a driver does not report
// takes the value that database/sql would give it.
func describe(r driver.Rows) []column {
	names := r.Columns()
	columns := make([]column, len(names))
	scanTypes, _ := r.(driver.RowsColumnTypeScanType)
	typeNames, _ := r.(driver.RowsColumnTypeDatabaseTypeName)
	lengths, _ := r.(driver.RowsColumnTypeLength)
	nullables, _ := r.(driver.RowsColumnTypeNullable)
	precisions, _ := r.(driver.RowsColumnTypePrecisionScale)
	for i, name := range names {
		c := &columns[i]
		c.Name = name
		scanType := reflect.TypeFor[any]()
		if scanTypes != nil {
			scanType = scanTypes.ColumnTypeScanType(i)
		}
		c.ScanType = scanTypeName(scanType)
		if typeNames != nil {
			c.DatabaseType = typeNames.ColumnTypeDatabaseTypeName(i)
		}
		if lengths != nil {
			c.Length, c.HasLength = lengths.ColumnTypeLength(i)
		}
		if nullables != nil {
			c.Nullable, c.HasNullable = nullables.ColumnTypeNullable(i)
		}
		if precisions != nil {
			c.Precision, c.Scale, c.HasPrecision = precisions.ColumnTypePrecisionScale(i)
		}
	}
	return columns
}

// scanTypes finds a reflect.Type by its name, which Go itself cannot do. It starts
// with the standard library's, and learns a driver's own as they are seen.
var scanTypes = func() *sync.Map {
	types := new(sync.Map)
	types.Store("", nil)
	types.Store(reflect.TypeFor[any]().String(), reflect.TypeFor[any]())
	for _, sample := range []any{
		false, "", []byte{}, time.Time{}, time.Duration(0), float32(0), 0.0, new(any),
		0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		sql.RawBytes{}, sql.NullBool{}, sql.NullByte{}, sql.NullFloat64{}, sql.NullInt16{}, sql.NullInt32{},
		sql.NullInt64{}, sql.NullString{}, sql.NullTime{}, sql.Null[uint64]{},
	} {
		t := reflect.TypeOf(sample)
		types.Store(t.String(), t)
	}
	return types
}()

func scanTypeName(t reflect.Type) string {
	if t == nil {
		return ""
	}
	name := t.String()
	if _, known := scanTypes.Load(name); !known {
		scanTypes.Store(name, t)
	}
	return name
}

func scanTypeNamed(name string) (t reflect.Type, known bool) {
	found, known := scanTypes.Load(name)
	t, _ = found.(reflect.Type)
	return t, known
}

// hasKnownScanTypes reports whether this process can describe every column.
func (r *result) hasKnownScanTypes() bool {
	for _, set := range r.Sets {
		for i := range set.Columns {
			if _, known := scanTypeNamed(set.Columns[i].ScanType); !known {
				return false
			}
		}
	}
	return true
}
