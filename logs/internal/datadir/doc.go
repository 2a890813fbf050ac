// Package datadir finds the folder in which a standalone pipeline keeps its positions and dead letters, and the folders
// whose positions a files source may take over.
package datadir
