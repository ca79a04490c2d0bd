package codecbench

import "github.com/gocql/gocql"

func native(t gocql.Type) gocql.NativeType { return gocql.NewNativeType(4, t, "") }

type fields = []gocql.UDTField

func udt(f fields) gocql.TypeInfo {
	return gocql.UDTTypeInfo{NativeType: native(gocql.TypeUDT), Elements: f}
}

func list(elem gocql.TypeInfo) gocql.TypeInfo {
	return gocql.CollectionType{NativeType: native(gocql.TypeList), Elem: elem}
}

var (
	bigint, text, double = native(gocql.TypeBigInt), native(gocql.TypeText), native(gocql.TypeDouble)
	boolean, timestamp   = native(gocql.TypeBoolean), native(gocql.TypeTimestamp)

	offerType = udt(fields{
		{Name: "id", Type: bigint},
		{Name: "title", Type: text},
		{Name: "rate", Type: double},
		{Name: "months", Type: native(gocql.TypeInt)},
		{Name: "active", Type: boolean},
	})
	addressType = udt(fields{
		{Name: "street", Type: text}, {Name: "city", Type: text}, {Name: "postcode", Type: text}, {Name: "country", Type: text},
	})
	operationType = udt(fields{
		{Name: "id", Type: bigint},
		{Name: "at", Type: timestamp},
		{Name: "amount", Type: bigint},
		{Name: "currency", Type: text},
		{Name: "merchant", Type: text},
		{Name: "settled", Type: boolean},
	})
	accountType = udt(fields{
		{Name: "id", Type: bigint},
		{Name: "name", Type: text},
		{Name: "email", Type: text},
		{Name: "opened", Type: timestamp},
		{Name: "balance", Type: bigint},
		{Name: "rate", Type: double},
		{Name: "tags", Type: list(text)},
		{Name: "address", Type: addressType},
		{Name: "labels", Type: gocql.CollectionType{NativeType: native(gocql.TypeMap), Key: text, Elem: text}},
		{Name: "recent", Type: list(operationType)},
	})
	statementType = udt(fields{{Name: "account", Type: bigint}, {Name: "operations", Type: list(operationType)}})
)
