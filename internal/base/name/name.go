// Package name holds the one rule for the names of topologies and components.
//
// A name that passes is safe as a file name, a part of an etcd key, a metric's label and a word on a terminal.
package name

import (
	"fmt"
	"regexp"
)

var valid = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// Check returns an error unless s is a valid name. kind, such as "topology", is for the message.
func Check(kind, s string) error {
	if valid.MatchString(s) {
		return nil
	}
	return fmt.Errorf("%s name %.80q is not allowed: use 1 to 63 ASCII letters, digits, '_', '.' or '-', "+
		"and start with a letter or a digit", kind, s)
}
