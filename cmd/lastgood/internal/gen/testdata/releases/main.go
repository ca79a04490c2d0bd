// This program stores answers with one release of an interface. It then prints
// the methods that each later release, with its backend down, is served.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"reflect"

	after "example.com/m/after"
	before "example.com/m/before"
	fresh "example.com/m/fresh"
	vouched "example.com/m/vouched"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

type backend[M, W ~int | ~int32 | ~int64, R any] struct{ err error }

func (b backend[M, W, R]) Unchanged(_, _ string) (string, error)         { return "x", b.err }
func (b backend[M, W, R]) Renamed(_, _ string) (string, error)           { return "x", b.err }
func (b backend[M, W, R]) RenamedOutOfOrder(_, _ string) (string, error) { return "x", b.err }
func (b backend[M, W, R]) RenamedUser(_, _ string) (string, error)       { return "x", b.err }
func (b backend[M, W, R]) OldName(_, _ string) (string, error)           { return "x", b.err }
func (b backend[M, W, R]) NewName(_, _ string) (string, error)           { return "x", b.err }
func (b backend[M, W, R]) Swapped(_, _ string) (string, error)           { return "x", b.err }
func (b backend[M, W, R]) OtherUser(_, _ string) (string, error)         { return "x", b.err }
func (b backend[M, W, R]) OtherIgnored(_, _ string) (string, error)      { return "x", b.err }
func (b backend[M, W, R]) RetypedArgument(R) (string, error)             { return "x", b.err }
func (b backend[M, W, R]) RetypedResult() (M, error)                     { return 1, b.err }
func (b backend[M, W, R]) Widened() (W, error)                           { return 1, b.err }
func (b backend[M, W, R]) RenamedResult() (int, int, error)              { return 1, 2, b.err }
func (b backend[M, W, R]) SwappedResults() (int, int, error)             { return 1, 2, b.err }

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// answered calls every method, with the same value for each argument, so that
// only the table keeps one signature's answers from another.
func answered[I, O any](wrap func(*middleware.Cache, I, *O) (I, error), next I) (names []string) {
	cache := must(middleware.New(must(sqlite.Open("lastgood.db", nil)), nil))
	fx := reflect.ValueOf(must(wrap(cache, next, nil)))
	must(0, cache.Init(context.Background()))
	for method := range reflect.TypeFor[I]().Methods() {
		var args []reflect.Value
		for arg := range method.Type.Ins() {
			value := reflect.New(arg).Elem()
			if arg.Kind() == reflect.String {
				value.SetString("same")
			}
			args = append(args, value)
		}
		if results := fx.MethodByName(method.Name).Call(args); results[len(results)-1].IsNil() {
			names = append(names, method.Name)
		}
	}
	must(0, cache.Close())
	return names
}

func main() {
	down := errors.New("down")
	fmt.Println(len(answered(before.NewFallbackFX, before.FX(backend[before.Cents, int32, before.Ticket]{}))))
	fmt.Println(answered(after.NewFallbackFX, after.FX(backend[after.Dollars, int64, after.Invoice]{down})))
	fmt.Println(answered(fresh.NewFallbackFX, fresh.FX(backend[fresh.Dollars, int64, fresh.Invoice]{down})))
	fmt.Println(answered(vouched.NewFallbackFX, vouched.FX(backend[vouched.Dollars, int32, vouched.Invoice]{down})))
}
