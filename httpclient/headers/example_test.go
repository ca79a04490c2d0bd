package headers_test

import (
	"fmt"

	"github.com/lastgood/lastgood/httpclient/headers"
)

func ExampleRules() {
	rules := headers.NewRules([]string{"X-Nonce"}, nil)
	for _, name := range []string{"x-tenant", "x-api-key", "traceparent", "x-nonce"} {
		rule := rules.Of(name)
		fmt.Printf("%s: keyed %t, credential %t\n", name, rule.Keyed, rule.Credential)
	}
	// Output:
	// x-tenant: keyed true, credential false
	// x-api-key: keyed true, credential true
	// traceparent: keyed false, credential false
	// x-nonce: keyed false, credential false
}
