import java.util.HashMap;
import java.util.Map;
import org.apache.flink.table.functions.AggregateFunction;

/** The sum of a user's claims, where a retry counts once, at its largest amount. */
public final class SumOfClaims extends AggregateFunction<Long, SumOfClaims.Claims> {
    private static final long serialVersionUID = 1;

    public static final class Claims {
        public Map<String, Long> amounts = new HashMap<>();
    }

    @Override
    public Claims createAccumulator() {
        return new Claims();
    }

    public void accumulate(Claims claims, String tag, String opId, Long amount) {
        claims.amounts.merge(tag + '\0' + opId, amount, Math::max);
    }

    public void merge(Claims claims, Iterable<Claims> others) {
        for (Claims other : others) {
            other.amounts.forEach((claim, amount) -> claims.amounts.merge(claim, amount, Math::max));
        }
    }

    @Override
    public Long getValue(Claims claims) {
        return claims.amounts.values().stream().mapToLong(Long::longValue).sum();
    }
}
