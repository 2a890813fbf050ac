// Package compat checks that a program which follows a release's manual or examples keeps working. It has only tests:
// one builds the released programs against today's library, and one compares the Go API that the manual and the examples
// show with .ci/baseline/api.txt. CONTRIBUTING.md says how to run them.
package compat
