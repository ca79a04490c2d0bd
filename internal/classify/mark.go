package classify

import "time"

// Mark is an error whose outcome the program has stated itself. It overrules
// whatever the errors around it and inside it say. Of nested marks the outermost
// counts, and one whose Outcome is Unknown says nothing.
type Mark struct {
	Err        error
	Outcome    Outcome
	RetryAfter time.Duration
}

// Error returns the text of Err.
func (m *Mark) Error() string {
	if m.Err == nil {
		return m.Outcome.String()
	}
	return m.Err.Error()
}

// Unwrap returns Err.
func (m *Mark) Unwrap() error { return m.Err }
