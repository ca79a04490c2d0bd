// Package codec is the encoder and the schema planner behind the public package
// of the same name, which shows only what users and stores need.
//
// A [Codec] writes bytes in its own [Layout] and needs no store. [NewPlan]
// compares layouts with a store's [Catalog], and gives each method a [Binding]
// that puts those bytes in the store's field order. A [Cell] carries them with
// the id of their layout, from which a [Reader] in any later or earlier release
// decodes them by field name, or refuses to.
//
// A type is compiled once into a graph of nodes (compile.go, fields.go, guard.go),
// which encode.go, decode.go and key.go follow through a value. Its layout is a
// graph of shapes, which compare.go and rename.go match with another release's,
// and migrator.go with the store's types.
//
// # Matching layouts
//
// A reader serves a cell if each of its own members is in the layout with the same kind, or is absent,
// optional and not possibly renamed. For a union, that is asked only of the variant that the cell holds.
//
// A struct's zeros lists the fields that cannot be stored, which the writer found to be zero. Each of the
// reader's own must be among them, or be absent and optional. A member marked embedded is a struct that is
// embedded by pointer. If reader and writer each have just one that the other lacks, both optional or
// neither, and with the same field names, the two are matched.
//
// A stored name is the field's tag, or else its Go name in snake_case. Fields that would share one, such as
// ID and the embedded Base.ID that it shadows, are all stored under their Go paths. Gaining or losing a
// namesake is thus a rename. Renaming an embedded type renames a field if it has a shadowed field, is stored
// whole like a time, or is embedded by pointer and its fields or another such pointer change too.
//
// # The bytes of a key
//
// These bytes are part of the stored format. Each value is a tag and then bytes that delimit themselves.
// Varint and uvarint are those of encoding/binary, and a string is a uvarint length and the bytes.
//
//   - nil: tag n.
//   - bool: tag 0, 1.
//   - signed and unsigned integers of any width: tag i, u, then a varint, a uvarint.
//   - float32, float64: tag f, F, then their 4 or 8 bytes.
//   - string, bytes: tag s, x, then a string.
//   - duration: tag d, then a varint.
//   - time: tag t, then seconds as a varint, nanoseconds as a uvarint, and a zone.
//   - *time.Location: tag z, then its zone at the start of 1970.
//   - struct: tag {, then each field's stored name as a string and its value, sorted by name; a zero byte. An
//     optional field that is zero is left out. If just one struct is embedded by pointer and not optional,
//     its name is (embedded).
//   - slice, array: tag [, then the elements; a zero byte.
//   - map, set: tag M, S, then each key and value, or each key, sorted by their bytes; a zero byte.
//   - variant: tag v, then its name as a string, and its value.
//   - pointer: no tag, or * if its element can be nil, then its element.
//   - big.Int, netip.Addr, complex, Timestamp, Date: tag e, then the kind as a string, an int32 length, and
//     the bytes as in a value, with an address's zone after them.
//   - a marshaller chosen in KeyOptions: tag E, then its name as a string, an int32 length, and its bytes.
//
// A zone is Z for UTC, or +, the offset as a varint and the name as a string.
package codec
