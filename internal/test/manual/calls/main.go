// Calls prints, as JSON, the arguments of each call that the manual's shell blocks make of the program it is given.
// It lets a program's own test check those calls without having a Markdown parser and a shell in its module.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/topo/topo/internal/test/manual"
)

func main() {
	calls := map[string][][]string{} // by PATH:LINE of the block
	for _, page := range manual.Pages(log.Default()) {
		for _, block := range page.Blocks {
			if found := block.Calls(log.Default(), os.Args[1]); found != nil {
				calls[block.At] = found
			}
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(calls); err != nil {
		log.Fatal(err)
	}
}
