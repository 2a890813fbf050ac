import com.alibaba.fastjson2.JSON;
import java.nio.charset.StandardCharsets;

/** The twin of probe.Event. It is public so that fastjson2 can generate a reader for it. */
public final class Event {
    public String type, key, level, loginfo;
    public long logTime;

    /** The output of the workload relay. */
    public static final class Relayed {
        public String level, message, system, user;
        public long time;
    }

    static Event parse(byte[] record) {
        return JSON.parseObject(record, Event.class);
    }

    long digest() {
        return type.length() + key.length() + level.length() + loginfo.length() + logTime % 1000;
    }

    byte[] relayedKey() {
        return key.getBytes(StandardCharsets.UTF_8);
    }

    byte[] relayedValue() {
        var out = new Relayed();
        out.level = level;
        out.message = loginfo;
        out.system = type;
        out.time = logTime;
        out.user = key;
        return JSON.toJSONBytes(out);
    }
}
