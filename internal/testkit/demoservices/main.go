// Demoservices does the work in Kafka and HBase that examples/logtopology/demo/demo.sh needs around the pipeline.
//
//	demoservices check BROKERS ZOOKEEPER         fails unless both answer
//	demoservices send BROKERS RUN < RECORDS      acts as the applications: sends each record to the topic RUN, as flat JSON
//	demoservices clean BROKERS ZOOKEEPER RUN     deletes the topic and the group RUN, and the tables RUN_*
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/bolt/hbase"
)

const timeout = 5 * time.Minute

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	usage := errors.New("usage: demoservices check BROKERS ZOOKEEPER | send BROKERS RUN | clean BROKERS ZOOKEEPER RUN")
	if len(args) < 3 {
		return usage
	}
	kafka, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(args[1], ",")...), kgo.AllowAutoTopicCreation(),
		kgo.UnknownTopicRetries(-1), kgo.RecordDeliveryTimeout(timeout), kgo.MetadataMinAge(200*time.Millisecond),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer kafka.Close()
	switch {
	case len(args) == 3 && args[0] == "check":
		if err = kafka.Ping(ctx); err != nil {
			err = fmt.Errorf("no answer from Kafka at %s: %w", args[1], err)
		}
		return errors.Join(err, hbase.Check(ctx, hbase.Config{ZooKeeper: args[2]}))
	case len(args) == 3 && args[0] == "send":
		if err := send(kafka, args[2], os.Stdin); err != nil {
			return fmt.Errorf("send to Kafka: %w", err)
		}
		return nil
	case len(args) == 4 && args[0] == "clean" && args[3] != "":
		return errors.Join(deleteTopic(ctx, kafka, args[3]), deleteTables(ctx, args[2], args[3]+"_"))
	}
	return usage
}

func send(kafka *kgo.Client, topic string, records io.Reader) error {
	var batch []*kgo.Record
	for decoder := json.NewDecoder(records); decoder.More(); {
		value, err := flatten(decoder)
		if err != nil {
			return err
		}
		batch = append(batch, &kgo.Record{Topic: topic, Value: value})
		if len(batch) == 10_000 || !decoder.More() {
			if err := kafka.ProduceSync(context.Background(), batch...).FirstErr(); err != nil {
				return err
			}
			batch = nil
		}
	}
	return nil
}

// flatten reads one record as `logtopology parse` prints it, and returns it as an application would log it.
func flatten(decoder *json.Decoder) ([]byte, error) {
	var record, fields map[string]json.RawMessage
	if err := decoder.Decode(&record); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(record["fields"], &fields); err != nil {
		return nil, err
	}
	delete(record, "id")
	delete(record, "origin")
	delete(record, "fields")
	maps.Copy(record, fields)
	return json.Marshal(record)
}

// deleteTopic deletes a topic and the group of the same name. Either may not exist, so per-item errors are ignored.
func deleteTopic(ctx context.Context, kafka *kgo.Client, name string) error {
	_, groupErr := kafka.Request(ctx, &kmsg.DeleteGroupsRequest{Groups: []string{name}})
	_, topicErr := kafka.Request(ctx, &kmsg.DeleteTopicsRequest{
		TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}, TimeoutMillis: 60_000,
	})
	return errors.Join(groupErr, topicErr)
}

func deleteTables(ctx context.Context, zookeeper, prefix string) error {
	client, err := hbase.Open(hbase.Config{ZooKeeper: zookeeper}, nil)
	if err != nil {
		return err
	}
	tables, err := client.Tables(ctx)
	if err = errors.Join(err, client.Close()); err != nil {
		return err
	}
	logrus.SetOutput(io.Discard) // silences gohbase
	log.SetOutput(io.Discard)    // silences its ZooKeeper client
	defer log.SetOutput(os.Stderr)
	admin := gohbase.NewAdminClient(zookeeper)
	for _, table := range tables {
		if strings.HasPrefix(table, prefix) {
			err = errors.Join(err,
				admin.DisableTable(hrpc.NewDisableTable(ctx, []byte(table))),
				admin.DeleteTable(hrpc.NewDeleteTable(ctx, []byte(table))))
		}
	}
	return err
}
