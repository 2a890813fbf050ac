package remote

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/proto"
)

// DefaultNamespace holds the tables whose names have no colon.
const DefaultNamespace = "default"

// TableName splits "name" or "namespace:name".
func TableName(table string) *pb.TableName {
	namespace, name, ok := strings.Cut(table, ":")
	if !ok {
		namespace, name = DefaultNamespace, table
	}
	return &pb.TableName{Namespace: []byte(namespace), Qualifier: []byte(name)}
}

// Master makes one call to the active master.
func (c *Cluster) Master(ctx context.Context, method string, param, reply proto.Message) error {
	return c.withServer(ctx, masterNode, func(addr string) error {
		return c.send(ctx, masterService, addr, newRequest(method, param, reply))
	})
}

// Tables returns the sorted names of the users' tables in all namespaces.
func (c *Cluster) Tables(ctx context.Context) ([]string, error) {
	reply := new(pb.GetTableNamesResponse)
	if err := c.Master(ctx, "GetTableNames", &pb.GetTableNamesRequest{}, reply); err != nil {
		return nil, err
	}
	var names []string
	for _, t := range reply.GetTableNames() {
		name := string(t.GetNamespace()) + ":" + string(t.GetQualifier())
		names = append(names, strings.TrimPrefix(name, DefaultNamespace+":"))
	}
	slices.Sort(names)
	return names, nil
}

// Schemas returns the settings of the named tables that exist, or of all user tables if none is named.
func (c *Cluster) Schemas(ctx context.Context, tables ...string) ([]*pb.TableSchema, error) {
	param, reply := new(pb.GetTableDescriptorsRequest), new(pb.GetTableDescriptorsResponse)
	for _, table := range tables {
		param.TableNames = append(param.TableNames, TableName(table))
	}
	err := c.Master(ctx, "GetTableDescriptors", param, reply)
	return reply.GetTableSchema(), err
}

// ModifyTable gives a table new settings, and waits until its regions have opened again with them.
func (c *Cluster) ModifyTable(ctx context.Context, schema *pb.TableSchema) error {
	param := &pb.ModifyTableRequest{TableName: schema.GetTableName(), TableSchema: schema}
	reply := new(pb.CreateTableResponse) // gohbase's own type lacks the procedure's id, which is the same field
	if err := c.Master(ctx, "ModifyTable", param, reply); err != nil {
		return err
	}
	return c.Retry(ctx, func() error { return c.Procedure(ctx, reply.GetProcId()) })
}

// CreateTable creates a table, and its namespace if need be. It returns once
// Tables lists it, which is before its regions are open. It is no error if
// someone else gets there first.
func (c *Cluster) CreateTable(ctx context.Context, table string, schema *pb.TableSchema, splitKeys [][]byte) error {
	name := TableName(table)
	schema.TableName = name
	param := &pb.CreateTableRequest{TableSchema: schema, SplitKeys: splitKeys}
	reply := new(pb.CreateTableResponse)
	err := c.Master(ctx, "CreateTable", param, reply)
	if Threw(err, "NamespaceNotFoundException") {
		return c.createNamespace(ctx, name.GetNamespace())
	}
	if err == nil {
		err = c.Retry(ctx, func() error { return c.created(ctx, table, reply.GetProcId()) })
	}
	if Threw(err, "TableExistsException") {
		return nil
	}
	return err
}

// createNamespace starts the creation of a namespace. On success it returns a transient error, so that the caller tries
// to create the table again.
func (c *Cluster) createNamespace(ctx context.Context, name []byte) error {
	param := &pb.CreateNamespaceRequest{NamespaceDescriptor: &pb.NamespaceDescriptor{Name: name}}
	err := c.Master(ctx, "CreateNamespace", param, new(pb.CreateNamespaceResponse))
	if err != nil && !Threw(err, "NamespaceExistException") {
		return fmt.Errorf("creating namespace %s: %w", name, err)
	}
	return Transientf("namespace %s is still being created", name)
}

// created returns nil if the table is listed, and else why it is not.
func (c *Cluster) created(ctx context.Context, table string, procedure uint64) error {
	if tables, err := c.Tables(ctx); err != nil || slices.Contains(tables, table) {
		return err
	}
	if err := c.Procedure(ctx, procedure); err != nil {
		return err
	}
	return Transientf("the master does not list the table yet")
}

// Procedure returns the outcome of a procedure on the master, or a transient error while it is running.
func (c *Cluster) Procedure(ctx context.Context, id uint64) error {
	reply := new(pb.GetProcedureResultResponse)
	if err := c.Master(ctx, "getProcedureResult", &pb.GetProcedureResultRequest{ProcId: &id}, reply); err != nil {
		return err
	}
	if e := reply.GetException().GetGenericException(); e != nil {
		return newException(e.GetClassName(), e.GetMessage())
	}
	if reply.GetState() == pb.GetProcedureResultResponse_RUNNING {
		return Transientf("the master's procedure %d is still running", id)
	}
	return nil
}
