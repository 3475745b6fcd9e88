import java.net.Inet4Address;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.flink.table.functions.ScalarFunction;

/** The functions of the login rules. */
public final class Logins {
    private static final double EARTH_RADIUS_KM = 6371;

    private Logins() {}

    /** An IPv4 address, or the /64 of an IPv6 address. */
    public static final class IpNetwork extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public String eval(String ip) {
            if (ip.indexOf(':') < 0) {
                return ip;
            }
            try {
                // In brackets it can only be a literal, so no name is ever looked up.
                InetAddress address = InetAddress.getByName("[" + ip + "]");
                return address instanceof Inet4Address ? address.getHostAddress() : prefix(address);
            } catch (UnknownHostException noAddress) {
                return null;
            }
        }

        private static String prefix(InetAddress address) {
            StringBuilder text = new StringBuilder();
            for (long rest = ByteBuffer.wrap(address.getAddress()).getLong(); rest != 0; rest <<= 16) {
                text.append(Long.toHexString(rest >>> 48)).append(':');
            }
            return text.append(text.isEmpty() ? "::/64" : ":/64").toString();
        }
    }

    /** How many of the times lie at or before the limit. */
    public static final class CountUntil extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public Long eval(double[] times, Double limit) {
            if (limit == null) {
                return null;
            }
            return times.length == 0 ? 0 : Arrays.stream(times).filter(time -> time <= limit).count();
        }
    }

    /** udfs/top_speed.rs, over a time in milliseconds, a latitude and a longitude per login. */
    public static final class TopSpeed extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public Double eval(double[] numbers, Integer slideSeconds, Integer minKm) {
            if (numbers.length < 6) {
                return null;
            }
            double[][] track = new double[numbers.length / 3][];
            Arrays.setAll(track, at -> Arrays.copyOfRange(numbers, 3 * at, 3 * at + 3));
            Arrays.sort(track, Arrays::compare);
            double slideMs = slideSeconds * 1000.0;
            double slideStart = Math.floor(track[track.length - 1][0] / slideMs) * slideMs;
            Double top = null;
            for (int at = track.length - 1; at > 0 && track[at][0] >= slideStart; at--) {
                double km = distanceKm(track[at - 1], track[at]);
                double kmh = km / (Math.max(track[at][0] - track[at - 1][0], 1000) / 1000 / 3600);
                if (km >= minKm && (top == null || kmh > top)) {
                    top = kmh;
                }
            }
            return top;
        }
    }

    private static double distanceKm(double[] from, double[] to) {
        double squeeze = Math.cos(Math.toRadians(from[1])) * Math.cos(Math.toRadians(to[1]));
        double chord = Math.sqrt(haversine(to[1] - from[1]) + squeeze * haversine(to[2] - from[2]));
        return 2 * EARTH_RADIUS_KM * Math.asin(Math.min(chord, 1));
    }

    private static double haversine(double degrees) {
        double sine = Math.sin(Math.toRadians(degrees) / 2);
        return sine * sine;
    }
}
