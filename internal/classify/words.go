package classify

import "strings"

// A word is one token of an error's text, in lower case. An id, a path or an
// amount is one word, so that no part of it is taken for a code.
type word struct {
	text   string
	opens  bool // it starts a clause
	quoted bool
}

type words []word

// maxText bounds the text that is read at each end of a long error, which holds
// a query or a body in its middle.
const maxText = 1024

// split appends the words of text. It drops those that only join others, so that
// "access is denied" and "access denied" are one phrase.
func split(dst words, text string) words {
	if len(text) > 2*maxText {
		head, tail := text[:maxText], text[len(text)-maxText:]
		// A word that the cut went through might read as another.
		text = head[:strings.LastIndexByte(head, ' ')+1] + "\n" + tail[strings.IndexByte(tail, ' ')+1:]
	}
	text = strings.ToLower(text)
	opens := true
	for i := 0; i < len(text); {
		if !isLetter(text[i]) && text[i] != '/' {
			opens = opens || strings.IndexByte(":;,.\n()[]{}<>", text[i]) >= 0
			i++
			continue
		}
		start := i
		for i < len(text) && (isLetter(text[i]) || text[i] == '/' || joins(text, i)) {
			i++
		}
		switch w := text[start:i]; w {
		case "is", "was", "are", "has", "been", "be", "the":
			continue
		default:
			dst = append(dst, word{w, opens, start > 0 && strings.IndexByte("\"'`", text[start-1]) >= 0})
			opens = false
		}
	}
	return dst
}

func isLetter(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= '0' && c <= '9' || c == '_' || c >= 0x80
}

// joins reports whether the mark at i lies inside a word, as in "doesn't", "a-403" and "403,000".
func joins(text string, i int) bool {
	if i+1 == len(text) || !isLetter(text[i+1]) {
		return false
	}
	c := text[i]
	return c == '-' || c == '.' || c == '\'' || c == '@' || c == ',' && text[i+1] <= '9'
}

// at returns the word at i, or an empty one that opens a clause.
func (ws words) at(i int) word {
	if i < 0 || i >= len(ws) {
		return word{opens: true}
	}
	return ws[i]
}

// spell reports whether the words from i on are those of phrase.
func (ws words) spell(i int, phrase []string) bool {
	for j, want := range phrase {
		if ws.at(i+j).text != want {
			return false
		}
	}
	return true
}
