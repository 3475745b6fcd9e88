import java.util.Arrays;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.functions.ScalarFunction;

/** The functions of the index price and the candles. */
public final class Prices {
    private Prices() {}

    public static final class Trade {
        public double price;
        public long timeMs = Long.MIN_VALUE;
        public long id;
    }

    /** The price of the last trade by time and id. Flink's LAST_VALUE goes by arrival. */
    public static final class Latest extends AggregateFunction<Double, Trade> {
        private static final long serialVersionUID = 1;

        @Override
        public Trade createAccumulator() {
            return new Trade();
        }

        public void accumulate(Trade latest, Double price, Long timeMs, Long id) {
            keepLater(latest, price, timeMs, id);
        }

        public void merge(Trade latest, Iterable<Trade> others) {
            others.forEach(other -> keepLater(latest, other.price, other.timeMs, other.id));
        }

        @Override
        public Double getValue(Trade latest) {
            return latest.price;
        }

        private static void keepLater(Trade latest, double price, long timeMs, long id) {
            if (timeMs > latest.timeMs || (timeMs == latest.timeMs && id > latest.id)) {
                latest.price = price;
                latest.timeMs = timeMs;
                latest.id = id;
            }
        }
    }

    public static final class ClampedMean extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public double eval(double[] prices, Double band) {
            double median = median(prices);
            double total = 0;
            for (double price : prices) {
                total += clamp(price, median, band);
            }
            return total / prices.length;
        }
    }

    public static final class ClampedCount extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public long eval(double[] prices, Double band) {
            double median = median(prices);
            long clamped = 0;
            for (double price : prices) {
                clamped += clamp(price, median, band) == price ? 0 : 1;
            }
            return clamped;
        }
    }

    private static double clamp(double price, double median, double band) {
        return Math.min(Math.max(price, median * (1 - band)), median * (1 + band));
    }

    private static double median(double[] prices) {
        double[] sorted = prices.clone();
        Arrays.sort(sorted);
        return sorted[sorted.length / 2] / 2 + sorted[(sorted.length - 1) / 2] / 2;
    }
}
