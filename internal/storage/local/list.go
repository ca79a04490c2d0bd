package local

// A list is doubly linked through nodes that are part of its elements, so that,
// unlike container/list, it allocates nothing. The zero value is empty.
type list[T any] struct{ front, back *node[T] }

type node[T any] struct {
	prev, next *node[T]
	element    *T
}

// first returns nil if the list is empty.
func (l *list[T]) first() *T {
	if l.front == nil {
		return nil
	}
	return l.front.element
}

func (l *list[T]) pushBack(n *node[T]) {
	n.prev, n.next = l.back, nil
	if l.back == nil {
		l.front = n
	} else {
		l.back.next = n
	}
	l.back = n
}

func (l *list[T]) remove(n *node[T]) {
	if n.prev == nil {
		l.front = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.back = n.prev
	} else {
		n.next.prev = n.prev
	}
	n.prev, n.next = nil, nil
}
