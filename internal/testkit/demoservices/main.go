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

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/sirupsen/logrus"
	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/hrpc"

	"github.com/topo/topo/bolt/hbase"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	switch {
	case len(args) == 3 && args[0] == "check":
		return errors.Join(checkKafka(args[1]), hbase.Check(ctx, hbase.Config{ZooKeeper: args[2]}))
	case len(args) == 3 && args[0] == "send":
		return send(args[1], args[2], os.Stdin)
	case len(args) == 4 && args[0] == "clean" && args[3] != "":
		return errors.Join(deleteTopic(ctx, args[1], args[3]), deleteTables(ctx, args[2], args[3]+"_"))
	}
	return errors.New("usage: demoservices check BROKERS ZOOKEEPER | send BROKERS RUN | clean BROKERS ZOOKEEPER RUN")
}

func kafkaConfig(brokers string) *confluent.ConfigMap {
	return &confluent.ConfigMap{"bootstrap.servers": brokers, "log_level": 0}
}

func checkKafka(brokers string) error {
	admin, err := confluent.NewAdminClient(kafkaConfig(brokers))
	if err != nil {
		return err
	}
	defer admin.Close()
	if _, err := admin.GetMetadata(nil, false, 15_000); err != nil {
		return fmt.Errorf("no answer from Kafka at %s: %w", brokers, err)
	}
	return nil
}

func send(brokers, topic string, records io.Reader) error {
	producer, err := confluent.NewProducer(kafkaConfig(brokers))
	if err != nil {
		return err
	}
	defer producer.Close()

	reports := make(chan confluent.Event, 10_000)
	var failure error
	awaited := 0
	awaitReports := func() {
		for ; awaited > 0; awaited-- {
			if m, ok := (<-reports).(*confluent.Message); ok && m.TopicPartition.Error != nil {
				failure = m.TopicPartition.Error
			}
		}
	}
	partition := confluent.TopicPartition{Topic: &topic, Partition: confluent.PartitionAny}
	for decoder := json.NewDecoder(records); failure == nil && decoder.More(); {
		var value []byte
		if value, failure = flatten(decoder); failure == nil {
			failure = producer.Produce(&confluent.Message{TopicPartition: partition, Value: value}, reports)
		}
		if failure == nil {
			awaited++
		}
		if awaited == cap(reports) {
			awaitReports()
		}
	}
	awaitReports()
	if failure != nil {
		return fmt.Errorf("send to Kafka: %w", failure)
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
func deleteTopic(ctx context.Context, brokers, name string) error {
	admin, err := confluent.NewAdminClient(kafkaConfig(brokers))
	if err != nil {
		return err
	}
	defer admin.Close()
	_, groupErr := admin.DeleteConsumerGroups(ctx, []string{name})
	_, topicErr := admin.DeleteTopics(ctx, []string{name})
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
