package httpclient

import "net/http"

// replacedByUser are the credentials whose place the user takes under PerUser.
var replacedByUser = []string{"Authorization", "X-Amz-Security-Token"}

// first is [http.Header.Get] for a name that is canonical already.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
