package listen_test

import (
	"crypto/tls"
	"fmt"

	"github.com/topo/topo/spout/listen"
)

// An address that a network can reach needs TLS and authentication.
func ExampleConfig_Validate() {
	cfg := listen.Config{Addr: "0.0.0.0:7670", Token: "secret"}
	fmt.Println("with a token alone:", cfg.Validate() == nil)

	cfg.TLS = &tls.Config{ /* your certificate */ }
	fmt.Println("with TLS too:", cfg.Validate() == nil)
	// Output:
	// with a token alone: false
	// with TLS too: true
}
