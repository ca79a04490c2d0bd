module example.com/outside

go 1.26.0

require github.com/lastgood/lastgood v0.0.0

require (
	github.com/google/go-cmp v0.7.0 // indirect
	github.com/hashicorp/golang-lru/v2 v2.0.7 // indirect
	golang.org/x/text v0.43.0 // indirect
	golang.org/x/time v0.11.0 // indirect
	google.golang.org/protobuf v1.36.11 // indirect
)

replace github.com/lastgood/lastgood => ../../..
