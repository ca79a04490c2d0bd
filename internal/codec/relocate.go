package codec

import "errors"

// MovedTo returns the layout of the same answers, kept whole in the given field
// of a cell's type, counted from its first. [MoveValue] makes their bytes. A blob
// field holds an answer of any layout, whatever the store's types are.
func (l *Layout) MovedTo(field int) *Layout {
	root := &shape{kind: kindStruct, members: make([]member, field-len(envelope)+1), zeros: l.root.zeros}
	for _, m := range l.root.members {
		if m.shape != nil {
			root.members[len(root.members)-1] = m
		}
	}
	return newLayout(root)
}

// MoveValue returns a cell's value with the answer in the given field, and null in the others.
func MoveValue(value []byte, field int) ([]byte, error) {
	for data := view(value); data != ""; {
		answer, rest, ok := cut(data)
		if ok && rest == "" {
			moved := make([]byte, 0, 4*field+len(data))
			for range field - len(envelope) {
				moved = append32(moved, null)
			}
			return appendSized(moved, answer), nil
		}
		if data, ok = cutNull(data); !ok {
			return nil, errors.New("codec: the stored value is damaged")
		}
	}
	return append32(nil, null), nil // a nil answer
}
