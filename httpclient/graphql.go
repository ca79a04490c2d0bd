package httpclient

import (
	"bytes"
	"cmp"
	"encoding/json"
	"iter"
	"net/http"
	"net/url"
	"strings"
)

// graphQLKind is what a request is, as far as GraphQL goes.
type graphQLKind uint8

const (
	notGraphQL graphQLKind = iota
	graphQLQuery
	graphQLOther // a mutation or a subscription, or what may be one
)

// graphQLKindOf looks at a read. One URL takes both queries and mutations, so Options.IsRead cannot tell them apart.
func graphQLKindOf(req *http.Request, body []byte) graphQLKind {
	u := req.URL
	kind := notGraphQL
	if strings.Contains(u.RawQuery, "query=") {
		kind = kindOfForm(u.RawQuery)
	}
	if len(body) > 0 {
		kind = max(kind, kindOfBody(mediaType(first(req.Header, "Content-Type")), body))
	}
	if kind != notGraphQL || len(body) == 0 && u.RawQuery == "" || !strings.Contains(strings.ToLower(u.Path), "graphql") {
		return kind
	}
	// The document is persisted on the server, or packed in a way that is not read here. GET never carries a mutation.
	if methodOf(req) == http.MethodGet {
		return graphQLQuery
	}
	return graphQLOther
}

func kindOfForm(encoded string) graphQLKind {
	values, _ := url.ParseQuery(encoded) // it returns the pairs that it could read
	kind := notGraphQL
	for _, document := range values["query"] {
		kind = max(kind, kindOfDocument(document, values.Get("operationName")))
	}
	return kind
}

func kindOfBody(mediaType string, body []byte) graphQLKind {
	switch {
	case mediaType == "application/graphql":
		return kindOfDocument(string(body), "")
	case !bracketed(body) && mediaType == "application/x-www-form-urlencoded":
		return kindOfForm(string(body))
	}
	operations := decodeOneOrMany[operation](body)
	queries := 0
	for _, op := range operations {
		kind := kindOfDocument(op.Query, op.OperationName)
		if kind == graphQLOther || kind == notGraphQL && op.isPersisted() {
			return graphQLOther
		}
		if kind == graphQLQuery {
			queries++
		}
	}
	switch queries {
	case 0:
		return notGraphQL
	case len(operations):
		return graphQLQuery
	}
	return graphQLOther
}

// An operation is a GraphQL request in JSON.
type operation struct {
	Query, OperationName      string
	DocumentID, ID, Variables json.RawMessage
	Extensions                struct{ PersistedQuery json.RawMessage }
}

// isPersisted reports whether an operation with no document names one that the server has.
func (op *operation) isPersisted() bool {
	return op.Extensions.PersistedQuery != nil || op.DocumentID != nil || op.OperationName != "" ||
		op.ID != nil && op.Variables != nil
}

// decodeOneOrMany reads a JSON object, or a batch of them. A field of the wrong type is left empty.
func decodeOneOrMany[T any](body []byte) []T {
	all := make([]T, 1)
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		_ = json.Unmarshal(body, &all)
	} else {
		_ = json.Unmarshal(body, &all[0])
	}
	return all
}

// kindOfDocument tells the kind of the operation that a document would run.
func kindOfDocument(document, operationName string) graphQLKind {
	kind := notGraphQL
	for keyword, name := range definitions(document) {
		switch {
		case keyword == "query" && name == operationName && name != "":
			return graphQLQuery
		case keyword == "query":
			kind = max(kind, graphQLQuery)
		case keyword == "mutation", keyword == "subscription":
			if name == operationName {
				return graphQLOther
			}
			kind = graphQLOther
		}
	}
	return kind
}

// definitions yields the keyword and the name of each definition in a document. A bare selection is a query.
func definitions(document string) iter.Seq2[string, string] {
	return func(yield func(keyword, name string) bool) {
		var keyword, name string
		depth := 0
		for token, rest := nextToken(document); token != ""; token, rest = nextToken(rest) {
			switch {
			case token == "{" && depth == 0:
				if !yield(cmp.Or(keyword, "query"), name) {
					return
				}
				keyword, name, depth = "", "", 1
			case depth == 0 && keyword == "" && token[0] != '"': // a string here is a description
				keyword = token
				if next, _ := nextToken(rest); next != "(" && next != "@" && next != "{" {
					name = next
				}
			case token == "{", token == "(", token == "[":
				depth++
			case token == "}", token == ")", token == "]":
				depth--
			}
		}
	}
}

// nextToken returns the first token of a GraphQL text and what follows it, or "" at the end.
func nextToken(text string) (token, rest string) {
	for {
		text = strings.TrimLeft(text, " \t\r\n,\ufeff")
		if !strings.HasPrefix(text, "#") {
			break
		}
		end := strings.IndexAny(text, "\r\n")
		if end < 0 {
			return "", ""
		}
		text = text[end:]
	}
	end := strings.IndexFunc(text, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	switch {
	case end < 0:
		end = len(text)
	case text[0] == '"':
		end = stringEnd(text)
	case end == 0:
		end = 1
	}
	return text[:end], text[end:]
}

// stringEnd returns the length of the string or block string with which text starts.
func stringEnd(text string) int {
	quote := `"`
	if strings.HasPrefix(text, `"""`) {
		quote = `"""`
	}
	for i := len(quote); i < len(text); i++ {
		switch {
		case strings.HasPrefix(text[i:], quote):
			return i + len(quote)
		case text[i] == '\\' && (len(quote) == 1 || strings.HasPrefix(text[i+1:], quote)):
			i += len(quote)
		}
	}
	return len(text)
}
