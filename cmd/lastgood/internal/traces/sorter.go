package traces

import (
	"bufio"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// sorter is an external merge sort: it holds up to limit records in memory,
// and writes each full batch to a temporary file as a sorted run.
type sorter struct {
	compare func(a, b record) int
	limit   int
	batch   []record
	file    *os.File
	runEnds []int64
	written int64
	err     error
}

func (s *sorter) add(r record) {
	if s.batch = append(s.batch, r); len(s.batch) >= s.limit {
		s.spill()
	}
}

func (s *sorter) spill() {
	if s.err == nil {
		if err := s.writeRun(); err != nil {
			s.err = fmt.Errorf("sorting spans on disk: %w; set TMPDIR to a writable folder with room", err)
		}
	}
	s.batch = s.batch[:0]
}

func (s *sorter) writeRun() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "lastgood-traces-*"); err != nil {
			return err
		}
		// Unlinked now, it is gone even after Ctrl-C. Windows refuses, and close removes it there.
		_ = os.Remove(s.file.Name())
	}
	slices.SortFunc(s.batch, s.compare)
	w := bufio.NewWriterSize(s.file, 256<<10)
	buf := make([]byte, 0, recordBytes)
	for i := range s.batch {
		_, _ = w.Write(s.batch[i].append(buf)) // Flush reports the error
	}
	s.written += int64(len(s.batch)) * recordBytes
	s.runEnds = append(s.runEnds, s.written)
	return w.Flush()
}

// drain visits every record in order, and releases the sorter.
func (s *sorter) drain(visit func(record)) error {
	defer s.close()
	if s.file == nil && s.err == nil {
		slices.SortFunc(s.batch, s.compare)
		for _, r := range s.batch {
			visit(r)
		}
		return nil
	}
	if len(s.batch) > 0 {
		s.spill()
	}
	if s.batch = nil; s.err != nil {
		return s.err
	}

	m := &merge{compare: s.compare}
	var start int64
	for _, end := range s.runEnds {
		r := &run{from: bufio.NewReaderSize(io.NewSectionReader(s.file, start, end-start), 16<<10)}
		if err := r.next(); err != nil {
			return err
		}
		heap.Push(m, r)
		start = end
	}
	for m.Len() > 0 {
		visit(m.runs[0].head)
		switch err := m.runs[0].next(); {
		case err == nil:
			heap.Fix(m, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(m)
		default:
			return err
		}
	}
	return nil
}

func (s *sorter) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	s.file, s.batch = nil, nil
}

type run struct {
	from *bufio.Reader
	buf  [recordBytes]byte
	head record
}

func (r *run) next() error {
	_, err := io.ReadFull(r.from, r.buf[:])
	r.head = decodeRecord(r.buf[:])
	return err
}

// merge is a heap of runs, ordered by their heads.
type merge struct {
	runs    []*run
	compare func(a, b record) int
}

func (m *merge) Len() int           { return len(m.runs) }
func (m *merge) Less(i, j int) bool { return m.compare(m.runs[i].head, m.runs[j].head) < 0 }
func (m *merge) Swap(i, j int)      { m.runs[i], m.runs[j] = m.runs[j], m.runs[i] }
func (m *merge) Push(r any)         { m.runs = append(m.runs, r.(*run)) }

func (m *merge) Pop() any {
	last := m.runs[len(m.runs)-1]
	m.runs = m.runs[:len(m.runs)-1]
	return last
}
