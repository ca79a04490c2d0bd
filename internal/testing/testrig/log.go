package testrig

import (
	"strings"
	"sync"
)

// Log collects a log that a test reads while it is being written.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Log) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// String returns all that has been written.
func (b *Log) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
