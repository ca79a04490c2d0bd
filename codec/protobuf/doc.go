// Package protobuf stores generated protobuf messages, in values and in keys.
//
// A message is a blob in the protobuf wire format, unknown fields included. Its
// layout lists the name, number and type of every field, so a release whose
// message has a field that the writer's lacked does not serve a made-up zero.
package protobuf
