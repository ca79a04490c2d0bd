package protobuf

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lastgood/lastgood/codec"
)

// Describe returns what a layout records of a message, for an encoding of messages
// whose type is known only when the program runs.
func (e Encoding) Describe(message protoreflect.MessageDescriptor) *codec.Description {
	return e.describer().message(message)
}

func (e Encoding) describer() *describer {
	return &describer{
		optional: e.Optional,
		seen:     map[protoreflect.FullName]*codec.Description{},
		open:     map[protoreflect.FullName]bool{},
	}
}
