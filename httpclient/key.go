package httpclient

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lastgood/lastgood/httpclient/headers"
)

// keyer turns requests into keys. The bytes are part of the stored format.
type keyer struct {
	perUser          bool
	ignoreSignatures bool
	ignoredCookies   []string
	ignoredQuery     []string
	rules            *headers.Rules
}

func newKeyer(perUser bool, o *Options) *keyer {
	k := &keyer{
		perUser: perUser, ignoreSignatures: o.IgnoreSignatures,
		ignoredCookies: slices.Clone(o.IgnoreCookies), ignoredQuery: slices.Clone(o.IgnoreQuery),
	}
	unkeyed := o.IgnoreHeaders
	if perUser {
		unkeyed = slices.Concat(unkeyed, replacedByUser)
	}
	k.rules = headers.NewRules(unkeyed, o.SaveHeaders)
	return k
}

func appendPart[T string | []byte](dst []byte, part T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(part))), part...)
}

func appendValues(dst []byte, values []string) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(values)))
	for _, v := range values {
		dst = appendPart(dst, v)
	}
	return dst
}

// appendResource appends what is asked for. The Host header is there beside the URL's host because behind a reverse
// proxy it names the tenant. A HEAD asks about the resource of a GET.
func (k *keyer) appendResource(dst []byte, method, host string, u *url.URL, body []byte) []byte {
	if method == http.MethodHead {
		method = http.MethodGet
	}
	path := cmp.Or(u.EscapedPath(), "/")
	for _, part := range [...]string{method, u.Scheme, u.Host, cmp.Or(host, u.Host), u.Opaque, path, k.query(u)} {
		dst = appendPart(dst, part)
	}
	return appendPart(dst, body)
}

// query returns the URL's query without the ignored parameters.
func (k *keyer) query(u *url.URL) string {
	if len(k.ignoredQuery) == 0 {
		return u.RawQuery
	}
	return headers.WithoutPairs(u.RawQuery, "&", func(escaped string) bool {
		name, err := url.QueryUnescape(escaped)
		return err == nil && slices.Contains(k.ignoredQuery, name)
	})
}

// appendVariant appends who asks, and for which form of the resource.
func (k *keyer) appendVariant(dst []byte, r *request) []byte {
	dst = appendPart(dst, k.userinfo(r))
	for i := range r.fields {
		f := &r.fields[i]
		if values := k.keyedValues(f); len(values) > 0 {
			dst = appendValues(appendPart(dst, f.name), values)
		}
	}
	return dst
}

// keyedValues returns what the key holds of a header.
func (k *keyer) keyedValues(f *field) []string {
	switch {
	case !f.Keyed:
		return nil
	case f.Canonical == "Cookie" && len(k.ignoredCookies) > 0:
		return eachWithoutPairs(f.values, ";", func(name string) bool { return slices.Contains(k.ignoredCookies, name) })
	case f.Canonical == "Baggage":
		return eachWithoutPairs(f.values, ",", headers.IsTraceBaggage)
	case f.Canonical == "Authorization" && k.ignoreSignatures && !f.relayed && len(f.values) == 1:
		if signer := awsSigner(f.values[0]); signer != "" {
			return []string{signer}
		}
	}
	return f.values
}

func eachWithoutPairs(lists []string, separator string, ignored func(name string) bool) []string {
	var kept []string
	for _, list := range lists {
		if rest := headers.WithoutPairs(list, separator, ignored); rest != "" || list == "" {
			kept = append(kept, rest)
		}
	}
	return kept
}

// awsSigner returns what stays the same in an Authorization header of AWS Signature Version 4: the algorithm, the
// access key's id, the region and the service. It returns "" for any other header.
func awsSigner(authorization string) string {
	if !strings.HasPrefix(authorization, "AWS4-") {
		return ""
	}
	credential, _, _ := strings.Cut(authorization, ",")
	scope := strings.Split(credential, "/")
	// The date is followed by the service and a terminator, and in all but the multi-region form by the region.
	date := len(scope) - 4
	if strings.HasPrefix(authorization, "AWS4-ECDSA-") {
		date++
	}
	if date < 1 || scope[len(scope)-1] != "aws4_request" {
		return ""
	}
	return strings.Join(slices.Delete(scope, date, date+1), "/")
}

// keysSignature reports whether a header puts an AWS signature in the key, which no later request will then have.
func (k *keyer) keysSignature(f field) bool {
	return f.Keyed && f.Canonical == "Authorization" && strings.HasPrefix(f.values[0], "AWS4-") &&
		(f.relayed || !k.ignoreSignatures)
}

// userinfo returns the URL's credentials, which are keyed as Authorization is.
func (k *keyer) userinfo(r *request) string {
	if r.url.User == nil || !k.rules.Of("Authorization").Keyed {
		return ""
	}
	return r.url.User.String()
}

// appendCredential appends whom the backend would throttle: the host, and the credentials that are in the key.
func (k *keyer) appendCredential(dst []byte, r *request) []byte {
	dst = appendPart(appendPart(appendPart(dst, r.url.Host), r.host), k.userinfo(r))
	for i := range r.fields {
		if f := &r.fields[i]; f.Credential {
			dst = appendValues(dst, k.keyedValues(f))
		}
	}
	return dst
}

// credentials reports whether a request has a credential that is in its key, and whether it has one that is not.
func (k *keyer) credentials(r *request) (keyed, unkeyed bool) {
	if r.url.User != nil {
		keyed = k.userinfo(r) != ""
		unkeyed = !keyed
	}
	for i := range r.fields {
		if f := &r.fields[i]; f.Credential && f.values[0] != "" {
			values := k.keyedValues(f)
			keyed = keyed || len(values) > 0
			// Under PerUser the cookies that are left out are the session.
			lostSession := k.perUser && f.Canonical == "Cookie" && !slices.Equal(values, f.values)
			unkeyed = unkeyed || !f.Keyed || lostSession
		}
	}
	for name := range r.url.Query() {
		if k.rules.Of(name).Credential {
			ignored := slices.Contains(k.ignoredQuery, name)
			keyed, unkeyed = keyed || !ignored, unkeyed || ignored
		}
	}
	return keyed, unkeyed
}

// credentialPart stands for every credential in a key's parts. Readiness advises leaving out the parts that it names,
// and with a credential left out one caller would be given another's answer.
const credentialPart = "a credential, which must stay in the key: middleware.PerUser lets answers outlive it"

// parts names the parts of a request's key.
func (k *keyer) parts(r *request) map[string]string {
	parts := map[string]string{"URL host": r.url.Host + " " + r.host, "URL path": r.url.Path}
	var credentials []string
	add := func(name string, credential bool, values ...string) {
		if credential && !k.perUser {
			credentials = append(credentials, values...)
		} else if len(values) > 0 {
			parts[name] = strings.Join(values, "\n")
		}
	}
	for name, values := range r.url.Query() {
		if !slices.Contains(k.ignoredQuery, name) {
			add("query parameter "+name, k.rules.Of(name).Credential, values...)
		}
	}
	for i := range r.fields {
		f := &r.fields[i]
		if f.Canonical != "Cookie" {
			add("header "+f.name, f.Credential, k.keyedValues(f)...)
			continue
		}
		for _, cookie := range (&http.Request{Header: http.Header{"Cookie": k.keyedValues(f)}}).Cookies() {
			add("cookie "+cookie.Name, true, cookie.Value)
		}
	}
	if len(credentials) > 0 {
		slices.Sort(credentials)
		parts[credentialPart] = strings.Join(credentials, "\n")
	}
	if len(r.body) > 0 {
		parts["request body"] = string(r.body)
	}
	return parts
}

// varyHash hashes the request headers that Vary names and the key leaves out, and any baggage that an inner transport
// adds. It returns nil if there is nothing. Under PerUser a new token is the same user, so tokens are never hashed.
func (k *keyer) varyHash(r *request, vary []string, baggage string) []byte {
	var buf []byte
	for name := range listItems(vary) {
		rule := k.rules.Of(name)
		// Format 1 hashes Cookie under PerUser, although the key holds it too.
		userCookie := k.perUser && rule.Canonical == "Cookie"
		if rule.Keyed && !userCookie || k.perUser && slices.Contains(replacedByUser, rule.Canonical) {
			continue
		}
		buf = appendPart(buf, name)
		for i := range r.fields {
			f := &r.fields[i]
			if f.Canonical != rule.Canonical {
				continue
			}
			values := f.values
			if f.Keyed {
				values = k.keyedValues(f)
			}
			if len(values) > 0 {
				buf = appendValues(buf, values)
			}
		}
	}
	if baggage != "" {
		buf = appendPart(appendPart(buf, ""), baggage) // no header has an empty name
	}
	if buf == nil {
		return nil
	}
	sum := sha256.Sum256(buf)
	return sum[:16]
}
