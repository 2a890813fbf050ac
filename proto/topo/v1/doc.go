// Package topov1 is the code that is generated from Topo's protocols.
//
// A program that runs a topology meets three of its messages: [Graph], [TaskReport] and [Finding], which the methods
// Graph, Status and Diagnosis of a topology return. A program that manages a cluster calls nimbus by [NimbusClient],
// [ReleasesClient], [DeadLettersClient], [InspectClient] and [DashboardClient]. The other services are between Topo's
// own processes.
package topov1
