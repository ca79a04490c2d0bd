package lastgoodtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lastgood/lastgood/codec"
)

// A history is what the releases so far have stored. It is compared by meaning,
// so line endings and formatters do not matter to its file.
type history struct {
	Methods map[string]use
	Catalog codec.Catalog
}

// A use is how a method last used a table.
type use struct {
	Table   string `json:"table"`
	PerUser bool   `json:"per_user"`
}

type historyFile struct {
	Methods map[string]use  `json:"methods"`
	Catalog json.RawMessage `json:"catalog"`
}

func readHistory(path string) (h history, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return h, err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return h, err
	}
	var file historyFile
	if err := json.Unmarshal(text, &file); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		}
		return h, err
	}
	if len(file.Methods) == 0 || file.Catalog == nil {
		return h, errors.New("it is not a file that CheckRelease wrote")
	}
	h.Methods = file.Methods
	if err := h.Catalog.UnmarshalText(file.Catalog); err != nil {
		return h, err
	}
	// With a table's record cut out, any change to it would pass for safe.
	for name, u := range h.Methods {
		if len(h.Catalog.Releases[u.Table]) == 0 {
			return h, fmt.Errorf("it has no record of the table %q, which the method %q uses", u.Table, name)
		}
	}
	return h, nil
}

func (h history) write(path string) error {
	catalog, err := h.Catalog.MarshalText()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", " ")
	if err := enc.Encode(historyFile{h.Methods, catalog}); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}
