package gen

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Keys and answers are stored by position, so that renaming an argument loses
// nothing. Swapping two, or changing a type, would then give a wrong answer. So
// a read's table is named with a version, which such a change replaces.
//
// A version is a hash of the types, and of the alphabetical order of the names
// that share a type: a swap always changes that order. A rename may change it
// too, so the generated file records the names, and the next run keeps the
// version if no name has moved. Without that file the worst case is a miss.

// A signature is what a read's stored answers depend on.
type signature struct {
	stored, version string
	layout          string   // a hash of the scope, and of what each argument is to the read
	types           string   // a hash of the types
	names           []string // of the key's arguments, then of the results, each after "="
}

var recordForm = regexp.MustCompile(`(?m)^//\t(\w+) +(\w{6}) (\w{6})/(\w{6}) (.*?)\r?$`)

// Record is the line of the generated file that parseRecords reads.
func (s signature) Record() string {
	return fmt.Sprintf("%s %s %s/%s %s", s.stored, s.version, s.layout, s.types, strings.Join(s.names, " "))
}

// parseRecords goes line by line, since the file need not be valid Go.
func parseRecords(file []byte) (records []signature) {
	for _, match := range recordForm.FindAllStringSubmatch(string(file), -1) {
		records = append(records, signature{match[1], match[2], match[3], match[4], strings.Fields(match[5])})
	}
	return records
}

func hash(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return fmt.Sprintf("%x", sum[:3])
}

// signature returns the read's own, with the version that it has in a new file.
func (r *read) signature() signature {
	s := signature{stored: r.Stored}
	userArg, userPath, _ := strings.Cut(r.directive.options["user"], ".")
	var kinds []string // two values of one kind could be swapped unnoticed by the compiler
	for _, arg := range r.Key {
		kind := r.describe(arg.Type)
		if arg.declared == userArg && userArg != "" {
			kind = "user " + kind
		}
		kinds, s.names = append(kinds, kind), append(s.names, cmp.Or(arg.declared, "_"))
	}
	for _, answer := range r.Answers {
		kinds, s.names = append(kinds, "result "+r.describe(answer.Type)), append(s.names, "="+cmp.Or(answer.declared, "_"))
	}
	ranks := make([]int, len(kinds))
	for i := range kinds {
		for j := range kinds {
			if kinds[j] == kinds[i] && s.names[j] < s.names[i] {
				ranks[i]++
			}
		}
	}
	userAt := slices.IndexFunc(kinds, func(kind string) bool { return strings.HasPrefix(kind, "user ") })
	var roles []role
	for _, arg := range r.args {
		if arg.role != roleContext {
			roles = append(roles, arg.role)
		}
	}
	s.layout = hash(r.directive.has("shared"), userAt, userPath, roles, r.directive.options["at"], len(r.Answers))
	s.types = hash(joinEach(kinds, strconv.Quote))
	s.version = hash(s.layout, s.types, ranks)
	return s
}

// succeed sets the version of s, given the records of the last run. It returns a
// note for the user if the signature has changed. With renamedTypes, the user
// vouches that types which differ mean what they did.
func (s *signature) succeed(records []signature, renamedTypes bool) (note string) {
	// A merge conflict may leave several.
	records = slices.DeleteFunc(slices.Clone(records), func(old signature) bool { return old.stored != s.stored })
	if len(records) == 0 {
		return ""
	}
	for _, old := range records {
		note = s.mismatch(old, renamedTypes)
		if note != "" {
			continue
		}
		s.version = old.version
		if slices.Equal(old.names, s.names) {
			return ""
		}
		return "it keeps its stored answers under the new names; if one now means something else, give the read a new name="
	}
	// After a rename, the last version may be the very one that this order hashes to.
	for slices.ContainsFunc(records, func(old signature) bool { return old.version == s.version }) {
		s.version = hash(s.version)
	}
	return note
}

// mismatch says why the answers stored for old do not fit s, if they do not.
func (s *signature) mismatch(old signature, renamedTypes bool) string {
	const lost = ", so it starts with no stored answers"
	switch {
	case old.layout != s.layout || len(old.names) != len(s.names):
		return "its arguments, results or scope have changed" + lost
	case moved(old.names, s.names):
		return "its arguments or results have changed places" + lost
	case old.types != s.types && !renamedTypes:
		return "its types have changed" + lost + "; if they were only renamed, restore the generated file and run once with --renamed-types"
	}
	return ""
}

// moved reports whether a name of the old signature stands elsewhere in the new.
func moved(old, now []string) bool {
	for i, name := range now {
		if name != old[i] && strings.TrimPrefix(name, "=") != "_" && slices.Contains(old, name) {
			return true
		}
	}
	return false
}
