import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.Tuple;

/**
 * Converts each record and sends it, and acks it from the producer's thread, as Storm's KafkaBolt does. That bolt does
 * not suit batched queues: each thread has its own batch of acks, and Storm flushes only the executor's.
 */
final class StormRelay extends StormJobs.Bolt {
    private final AtomicInteger inFlight = new AtomicInteger();
    private final Properties settings;
    private final String topic;
    private final WarmUp warmUp;
    private transient KafkaProducer<byte[], byte[]> producer;

    StormRelay(Map<String, String> flags) {
        settings = Probe.producerSettings(flags);
        topic = flags.get("output");
        warmUp = new WarmUp(flags);
    }

    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
        super.prepare(conf, context, collector);
        producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    public void execute(Tuple in) {
        warmUp.step();
        Event event = Event.parse(in.getBinary(0));
        inFlight.incrementAndGet();
        producer.send(new ProducerRecord<>(topic, event.relayedKey(), event.relayedValue()), (stored, error) -> {
            if (error == null) {
                out.ack(in);
            } else {
                Probe.failed.incrementAndGet();
                out.fail(in);
            }
            if (inFlight.decrementAndGet() == 0) {
                out.flush();
            }
        });
    }
}
