// Package tablemap maps records to the tables and rows of HBase and SQLite. It decides which table each system has,
// limits the number of tables, and encodes a record as a row of package layout.
package tablemap
