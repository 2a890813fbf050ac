// Package release holds what `make dist` runs, and the test of what that makes. docs/start/install.md describes the result.
package release
