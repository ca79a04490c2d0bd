package main

func Example() {
	main()
	// Output:
	// The shop is up.
	//   offer: {kettle 2450}
	//   cart:  [kettle]
	// The shop is down.
	//   offer: {kettle 2450}
	//   cart:  [kettle]
	//   add:   the shop is down
	// That write may have been applied, so the stored cart is gone.
	//   offer: {kettle 2450}
	//   cart:  the shop is down
}
