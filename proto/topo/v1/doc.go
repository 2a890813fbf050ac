// Package topov1 is the code that is generated from Topo's public protocol.
//
// A program that runs a topology meets three of its messages: [Graph], [TaskReport] and [Finding], which the methods
// Graph, Status and Diagnosis of a topology return. The rest is nimbus's API. Package nimbus/client calls it with
// failover between nimbuses; [NimbusClient], [ReleasesClient], [DeadLettersClient], [InspectClient] and
// [DashboardClient] are the plain gRPC clients.
package topov1
