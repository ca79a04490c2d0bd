package protobuf_test

import (
	"fmt"
	"log"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/codec/protobuf"
)

func Example() {
	options := &codec.Options{Encodings: []codec.Encoding{protobuf.Encoding{}}}

	c, err := codec.New[*structpb.Value](options)
	if err != nil {
		log.Fatal(err)
	}
	data, err := c.Append(nil, structpb.NewStringValue("gold"))
	if err != nil {
		log.Fatal(err)
	}
	v, err := c.Decode(string(data))
	fmt.Println(v.GetStringValue(), err)
	// Output: gold <nil>
}
