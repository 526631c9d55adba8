import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Puts each line of standard input on a topic. The arguments are HOST:PORT and the topic. */
public class Produce {
    public static void main(String[] arguments) throws Exception {
        // One request at a time: a new topic may refuse the first, which must not be overtaken.
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "max.in.flight.requests.per.connection", 1);
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            int partitions = producer.partitionsFor(arguments[1]).size();
            int number = 0;
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                producer.send(new ProducerRecord<String, String>(arguments[1], number++ % partitions, null, line));
            }
        }
    }
}
