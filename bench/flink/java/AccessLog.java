import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.functions.TableFunction;

/** Reads access log lines. Unlike udfs/, it spends nothing on escapes or on wrapped lines. */
public final class AccessLog {
    private static final String BEFORE_REQUEST = "] \"";

    private AccessLog() {}

    /** The time of a line. Neighbouring lines share it, so the last one is remembered. */
    public static final class LogTime extends ScalarFunction {
        private static final long serialVersionUID = 1;
        private static final DateTimeFormatter FORMAT =
                DateTimeFormatter.ofPattern("dd/MMM/yyyy:HH:mm:ss Z", Locale.ENGLISH);

        private String lastText;
        private Instant lastTime;

        public @DataTypeHint("TIMESTAMP_LTZ(3)") Instant eval(String line) {
            int start = line.indexOf('[') + 1;
            if (lastText == null || !line.startsWith(lastText, start)) {
                lastText = line.substring(start, line.indexOf(BEFORE_REQUEST, start));
                lastTime = OffsetDateTime.parse(lastText, FORMAT).toInstant();
            }
            return lastTime;
        }
    }

    /** The cache key of a line, if it is a read that worked. */
    public static final class HitKey extends TableFunction<String> {
        private static final long serialVersionUID = 1;

        private transient List<String> keptNames;

        public void eval(String line, String kept, Integer statusBelow) {
            int request = line.indexOf(BEFORE_REQUEST) + BEFORE_REQUEST.length();
            if (!line.startsWith("GET ", request) && !line.startsWith("HEAD ", request)) {
                return;
            }
            int status = line.indexOf('"', request) + 2;
            if (Integer.parseInt(line, status, status + 3, 10) >= statusBelow) {
                return;
            }
            if (keptNames == null) {
                keptNames = List.of(kept.split(","));
            }
            int target = line.indexOf(' ', request) + 1;
            collect(cacheKey(line.substring(target, line.indexOf(' ', target))));
        }

        private String cacheKey(String target) {
            String address = before(target, '#');
            String path = before(address, '?');
            if (path.length() == address.length()) {
                return path;
            }
            List<String> parameters = new ArrayList<>();
            for (String parameter : address.substring(path.length() + 1).split("&")) {
                if (keptNames.contains(before(parameter, '='))) {
                    parameters.add(parameter);
                }
            }
            Collections.sort(parameters);
            return parameters.isEmpty() ? path : path + "?" + String.join("&", parameters);
        }

        private static String before(String text, char mark) {
            int at = text.indexOf(mark);
            return at < 0 ? text : text.substring(0, at);
        }
    }
}
