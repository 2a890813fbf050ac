// Package reader reads stored records back. A [Reader] answers a [Selection], either from tables of rows in HBase or
// SQLite, or from the indices of a search server.
//
// A table or a row that cannot be read does not end a query. It is noted in the selection's [Omissions].
package reader
