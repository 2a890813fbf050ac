// Package conceal hides a process's secrets from the other processes of its user. Supervisors and workers both need
// that, because the workers of different topologies may run as one user.
package conceal
