package httpclient_test

import (
	"net/url"
	"strconv"
	"testing"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/middleware"
)

func graphQL(document, operation string) edit {
	return send("POST", `{"query":`+strconv.Quote(document)+`,"operationName":`+strconv.Quote(operation)+`}`)
}

func TestOnlyGraphQLQueriesAreSaved(t *testing.T) {
	const both = `query Q { a } mutation M { pay }`
	form := header("Content-Type", "application/x-www-form-urlencoded")
	for name, c := range map[string]struct {
		edits []edit
		saved bool
	}{
		"bare query":      {[]edit{graphQL(`{ mutation }`, "")}, true},
		"query":           {[]edit{graphQL("# mutation {\nquery Q($a: I = {b: \"} mutation {\"}) { a }", "")}, true},
		"selected query":  {[]edit{graphQL(both, "Q")}, true},
		"batch":           {[]edit{send("POST", `[{"query":"{a}"},{"query":"{b}"}]`)}, true},
		"not GraphQL":     {[]edit{send("POST", `{"query":"mutation rates in flies"}`)}, true},
		"persisted GET":   {[]edit{path("/graphql?extensions=1")}, true},
		"mutation":        {[]edit{graphQL("\ufeff, mutation{pay}", "")}, false},
		"after fragment":  {[]edit{graphQL(`fragment F on T { a(s: """ } \""" """) } mutation M @x { ...F }`, "")}, false},
		"selected":        {[]edit{graphQL(both, "M")}, false},
		"none selected":   {[]edit{graphQL(both, "")}, false},
		"subscription":    {[]edit{graphQL(`subscription { a }`, "")}, false},
		"mixed batch":     {[]edit{send("POST", `[{"query":"{a}"},{"query":"mutation{b}"}]`)}, false},
		"persisted":       {[]edit{send("POST", `{"extensions":{"persistedQuery":{"sha256Hash":"1"}}}`)}, false},
		"persisted by id": {[]edit{send("POST", `{"documentId":"1"}`), path("/graphql")}, false},
		"id, elsewhere":   {[]edit{send("POST", `{"documentId":"1"}`), path("/query")}, false},
		"Relay's id":      {[]edit{send("POST", `{"id":"1","variables":{}}`), path("/query")}, false},
		"by name":         {[]edit{send("POST", `{"operationName":"Pay","hash":"1"}`), path("/query")}, false},
		"an id alone":     {[]edit{send("POST", `{"id":"1"}`), path("/query")}, true},
		"bare document":   {[]edit{send("POST", `mutation{a}`), header("Content-Type", "application/graphql")}, false},
		"form":            {[]edit{send("POST", "query="+url.QueryEscape("mutation{a}")), form}, false},
		"in the URL":      {[]edit{path("/api?query=" + url.QueryEscape("mutation{a}"))}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inBothTiers(t, setup{opts: httpclient.Options{IsRead: isPost}}, func(t *testing.T, f *fixture) {
				f.save(`{"data":{"a":1}}`, c.edits...)
				if f.down(); c.saved {
					f.wantStored(`{"data":{"a":1}}`, c.edits...)
					return
				}
				f.wantMiss(c.edits...)
				if got := f.stats().PassedThrough; got[httpclient.PassMutation] != 2 {
					t.Errorf("passed through: %v", got)
				}
			})
		})
	}
}

func TestGraphQLErrorsAreJudged(t *testing.T) {
	const good, served, passed, deleted = `{"data":{"errors":[1]},"errors":[]}`, "served", "passed on", "deleted"
	coded := func(code string) string { return `{"message":"x","extensions":{"code":"` + code + `"}}` }
	for body, want := range map[string]string{
		`{"errors":[` + coded("INTERNAL_SERVER_ERROR") + `]}`:                         served,
		`{"data":{"a":1,"b":null},"errors":[` + coded("INTERNAL_SERVER_ERROR") + `]}`: served,
		`{"data":{"a":null},"errors":[{"message":"the database is away"}]}`:           served,
		`{"errors":[{"type":"RATE_LIMITED"}]}`:                                        served,
		`{"errors":[{"extensions":{"code":503}}]}`:                                    served,
		`{"data":{"a":1,"b":null},"errors":[{"message":"b is away"}]}`:                passed,
		`{"errors":[` + coded("GRAPHQL_VALIDATION_FAILED") + `]}`:                     passed,
		`{"errors":[` + coded("PERSISTED_QUERY_NOT_FOUND") + `]}`:                     passed,
		`{"errors":[` + coded("UNAUTHENTICATED") + `]}`:                               deleted,
		`{"errors":[` + coded("INTERNAL") + `,` + coded("FORBIDDEN") + `]}`:           deleted,
		`{"data":{"a":1,"b":null},"errors":[{"type":"NOT_FOUND"}]}`:                   deleted,
		`{"errors":[` + coded("ACCOUNT_NOT_FOUND") + `]}`:                             deleted,
		`{"errors":[` + coded("ACCESS_FORBIDDEN") + `]}`:                              deleted,
		`{"errors":[` + coded("AUTH_NOT_AUTHORIZED") + `]}`:                           deleted,
		`{"errors":[` + coded("AUTH_NOT_AUTHENTICATED") + `]}`:                        deleted,
		`{"errors":[{"message":"access denied"}]}`:                                    deleted,
		`{"errors":[{"extensions":{"code":403}}]}`:                                    deleted,
	} {
		t.Run(body, func(t *testing.T) {
			inBothTiers(t, setup{opts: httpclient.Options{IsRead: isPost}}, func(t *testing.T, f *fixture) {
				query := graphQL("{ a b }", "")
				f.save(good, query)
				f.answer(200, body)
				if r := f.do(query); (r.Origin == middleware.Fallback) != (want == served) || r.err != nil {
					t.Errorf("got %q, %v; want it %s", r.body, r.err, want)
				}
				f.wantLive(body, graphQL("{ new }", ""))
				if f.down(); want == deleted {
					f.wantMiss(query)
				} else {
					f.wantStored(good, query)
				}
			})
		})
	}
}
